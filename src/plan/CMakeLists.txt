memyard_layer(plan arenas.c bins.c check.c clashes.c draw.c enumerate.c finder.c greedy.c
              holdings.c loads.c memories.c model.c pack.c packing.c plan.c planner.c problem.c result.c
              scratch.c skyline.c sort.c svg.c)
