memyard_layer(engine arena.c backing.c binding.c block.c boundary.c choose.c compile.c factory.c graph.c layout.c
                     lower.c names.c order.c overlap.c passage.c place.c planning.c recorder.c run.c submit.c tensor.c
                     warm.c)
