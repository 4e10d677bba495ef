// The suite's kernels for OpenCL. kernels.c says what they do.

kernel void add(global uint *words, uint count, uint amount) {
    size_t i = get_global_id(0);
    if (i < count) {
        words[i] += amount;
    }
}

kernel void coordinates(global uint *words) {
    uint x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    words[(z * get_global_size(1) + y) * get_global_size(0) + x] = x | y << 10 | z << 20;
}

kernel void reverse(global uint *words, local uint *group_words) {
    group_words[get_local_id(0)] = words[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    words[get_global_id(0)] = group_words[get_local_size(0) - 1 - get_local_id(0)];
}

kernel void widen(uchar tiny, global ulong *out, ushort small, ulong large, float real) {
    out[0] = tiny;
    out[1] = small;
    out[2] = large;
    out[3] = (ulong)real;
}

#ifdef WITH_GLOBALS
global uint table[64];
YARD_GLOBAL(table)

kernel void double_table(void) {
    table[get_global_id(0)] *= 2;
}
#endif

// With a kernel that has no parameters, NVIDIA's compiler would describe none, and packed arguments need
// that.
kernel void fault(local uint *unused) {
    *(volatile global uint *)(get_global_id(0) * 4 + 64) = 1;
}
