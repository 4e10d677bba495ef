memyard_layer(device call.c device.c event.c failure.c launch.c modules.c program.c queue.c region.c
              runtime.c timeline.c)
