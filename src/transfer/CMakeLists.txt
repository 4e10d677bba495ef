memyard_layer(transfer batch.c box.c bridge.c copy.c fill.c host.c map.c plane.c route.c shape.c staging.c)
