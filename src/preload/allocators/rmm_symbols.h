// The functions of RMM's that are hooked, in each release. A hook goes by its whole mangled name,
// so a later release is not hooked. Add one only after reading it: a name does not say how the
// result is returned, which decides the words below, or that its callers still go by that name.
//
// POOLS is made of two kinds of row. They name a call's words a, b, c and d, of which the first is
// the object, or before that the place for a large result.
//   PAIR(name, resource, function that hands out, object, address, size,
//        function that takes back, address)
//   GROWTH(name, another function that takes from upstream, size of the request or else 0)
// ERRORS has the destructor of rmm::out_of_memory.
#pragma once

// As the name of any of its functions has it. The arena's memory is taken by a global_arena.
#define POOL "pool_memory_resource"
#define FIXED "fixed_size_memory_resource"
#define ARENA "arena"

// clang-format off
// Before 26.6 they are templates, and Python's are these.
#define OVER_ANY "INS0_22device_memory_resourceEE"
#define TEMPLATE(name, resource, class) \
    PAIR(name, resource, "_ZN3rmm2mr" class "11do_allocateEmNS_16cuda_stream_viewE", a, result.first, b, \
         "_ZN3rmm2mr" class "13do_deallocateEPvmNS_16cuda_stream_viewE", b)
#define ORDERED(class, list) "6detail30stream_ordered_memory_resourceINS0_" class OVER_ANY "ENS1_" list "EE"

// `in` is the namespace rmm::mr::detail, and `same` is how a parameter refers back to it.
#define STREAM "N4cuda3__410stream_refE"
#define RELEASE(id, in, same, stream) \
    PAIR(pool_##id, POOL, in "25" POOL "_impl19allocate_from_blockERK" same "5blockEm", \
         b, *(uint64_t *)c, d, in "25" POOL "_impl10free_blockEPvm", c) \
    GROWTH(pool_##id, in "25" POOL "_impl11expand_poolEmR" same "20coalescing_free_listE" stream, c) \
    GROWTH(first_##id, in "25" POOL "_impl13try_to_expandEmm" stream, d) \
    PAIR(fixed_##id, FIXED, in "31" FIXED "_impl19allocate_from_blockERK" same "10block_baseEm", \
         a, *(uint64_t *)b, c, in "31" FIXED "_impl10free_blockEPvm", b) \
    GROWTH(fixed_##id, in "31" FIXED "_impl11expand_poolEmR" same "20fixed_size_free_listE" stream, b) \
    GROWTH(chunk_##id, in "31" FIXED "_impl20blocks_from_upstreamE" stream, 0) \
    PAIR(arena_##id, ARENA, in "26arena_memory_resource_impl8allocateE" STREAM "mm", \
         a, result.first, c, in "26arena_memory_resource_impl10deallocateE" STREAM "Pvmm", c)

#define POOLS \
    TEMPLATE(pool, POOL, ORDERED("20" POOL, "20coalescing_free_list")) \
    GROWTH(first, "_ZN3rmm2mr20" POOL OVER_ANY "13try_to_expandEmmNS_16cuda_stream_viewE", d) \
    TEMPLATE(fixed, FIXED, ORDERED("26" FIXED, "20fixed_size_free_list")) \
    TEMPLATE(arena, ARENA, "21arena_memory_resource" OVER_ANY) \
    RELEASE(26_6, "_ZN3rmm2mr6detail", "NS1_", "NS_16cuda_stream_viewE") \
    RELEASE(26_8, "_ZN3rmm9_RMM_26_82mr6detail", "NS2_", "NS0_16cuda_stream_viewE") \
    RELEASE(26_10, "_ZN3rmm10_RMM_26_102mr6detail", "NS2_", STREAM)

#define ERRORS \
    ERROR(error, "_ZN3rmm13out_of_memoryD1Ev") \
    ERROR(error_26_8, "_ZN3rmm9_RMM_26_813out_of_memoryD1Ev") \
    ERROR(error_26_10, "_ZN3rmm10_RMM_26_1013out_of_memoryD1Ev")
// clang-format on
