memyard_layer(memory alloc.c index.c lanes.c lookup.c observe.c pages.c place.c pool.c pressure.c ranges.c resize.c
              runtime.c share.c slabs.c trace.c)
