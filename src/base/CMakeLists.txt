memyard_layer(base os.c records.c spin.c status.c vector.c workers.c)
