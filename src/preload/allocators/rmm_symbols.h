// The functions of RMM's that are hooked, in each release. A hook goes by its whole mangled name,
// so a release that changes a function's parameters, or is later than these, is not hooked.
//
// POOLS is made of two kinds of row. They name a call's words a, b, c and d, of which the first is
// the object, or before that the place for a large result.
//   PAIR(name, resource, the function that hands out, address, size, the one that takes back,
//   address) GROWTH(name, the function that throws when the pool is full, size), where that is not
//   the first.
#pragma once

// As the name of any of its functions has it. The arena's memory is taken by a global_arena.
#define POOL "pool_memory_resource"
#define FIXED "fixed_size_memory_resource"
#define ARENA "arena"

// clang-format off
// Before 26.6 they are templates, and Python's are these.
#define OVER_ANY "INS0_22device_memory_resourceEE"
#define TEMPLATE(name, resource, class) \
    PAIR(name, resource, "_ZN3rmm2mr" class "11do_allocateEmNS_16cuda_stream_viewE", result.first, b, \
         "_ZN3rmm2mr" class "13do_deallocateEPvmNS_16cuda_stream_viewE", b)
#define ORDERED(class, list) "6detail30stream_ordered_memory_resourceINS0_" class OVER_ANY "ENS1_" list "EE"

// `in` is the namespace rmm::mr::detail, and `same` is how a parameter refers back to it.
#define STREAM "N4cuda3__410stream_refE"
#define RELEASE(id, in, same, stream) \
    PAIR(pool_##id, POOL, in "25" POOL "_impl19allocate_from_blockERK" same "5blockEm", \
         *(uint64_t *)c, d, in "25" POOL "_impl10free_blockEPvm", c) \
    GROWTH(pool_##id, in "25" POOL "_impl11expand_poolEmR" same "20coalescing_free_listE" stream, c) \
    PAIR(fixed_##id, FIXED, in "31" FIXED "_impl19allocate_from_blockERK" same "10block_baseEm", \
         *(uint64_t *)b, c, in "31" FIXED "_impl10free_blockEPvm", b) \
    GROWTH(fixed_##id, in "31" FIXED "_impl11expand_poolEmR" same "20fixed_size_free_listE" stream, b) \
    PAIR(arena_##id, ARENA, in "26arena_memory_resource_impl8allocateE" STREAM "mm", \
         result.first, c, in "26arena_memory_resource_impl10deallocateE" STREAM "Pvmm", c)

// From 26.8 each release has a namespace of its own, whose name has this length.
#define VERSIONED(length, id, stream) RELEASE(id, "_ZN3rmm" #length "_RMM_" #id "2mr6detail", "NS2_", stream)

#define POOLS \
    TEMPLATE(pool, POOL, ORDERED("20" POOL, "20coalescing_free_list")) \
    TEMPLATE(fixed, FIXED, ORDERED("26" FIXED, "20fixed_size_free_list")) \
    TEMPLATE(arena, ARENA, "21arena_memory_resource" OVER_ANY) \
    RELEASE(26_6, "_ZN3rmm2mr6detail", "NS1_", "NS_16cuda_stream_viewE") \
    VERSIONED(9, 26_8, "NS0_16cuda_stream_viewE") \
    VERSIONED(10, 26_10, STREAM) VERSIONED(10, 26_12, STREAM) VERSIONED(9, 27_2, STREAM) \
    VERSIONED(9, 27_4, STREAM) VERSIONED(9, 27_6, STREAM) VERSIONED(9, 27_8, STREAM) \
    VERSIONED(10, 27_10, STREAM) VERSIONED(10, 27_12, STREAM)
// clang-format on
