memyard_layer(transfer batch.c bridge.c copy.c fill.c host.c map.c route.c shape.c staging.c)
