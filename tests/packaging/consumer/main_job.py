"""A user's script: plans a workload, and moves data to the default device and back."""

import memyard

plan = memyard.plan(lower=[0, 1, 2], upper=[2, 3, 4], size=[4096, 1024, 4096])
sent = b"there and back".ljust(plan.arena_size)
received = bytearray(len(sent))
with memyard.empty(plan.arena_size) as arena:
    memyard.copy(arena, sent)
    memyard.copy(received, arena)
print(received.decode().rstrip())
