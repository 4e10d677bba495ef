memyard_layer(plan arenas.c attempt.c bins.c check.c clashes.c crowd.c descent.c draw.c enumerate.c
              finder.c fuse.c greedy.c hints.c holdings.c improve.c incumbent.c loads.c memories.c model.c
              node.c pack.c packing.c passes.c plan.c planner.c problem.c result.c round.c scratch.c
              search.c skyline.c sort.c squeeze.c svg.c window.c)
