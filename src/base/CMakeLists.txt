memyard_layer(base os.c status.c vector.c workers.c)
