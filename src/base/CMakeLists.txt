memyard_layer(base os.c records.c status.c vector.c workers.c)
