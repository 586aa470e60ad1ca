#include "hooks/objects.h"

#include <errno.h>

#include "driver/objects.h"
#include "runs/books.h"

static void add(const void *made, memory_role role, int device) {
    int saved_errno = errno;
    if (objects_add(made, role, device))
        books_count_object();
    errno = saved_errno;
}

CUresult objects_made(CUresult result, const void *handle, memory_role role) {
    if (result == CUDA_SUCCESS)
        add(*(const void *const *)handle, role, driver_device());
    return result;
}

// One of host memory is no part of a GPU's books.
CUresult on_pool_create(__typeof__(cuMemPoolCreate) *real, CUmemoryPool *made,
                        const CUmemPoolProps *properties) {
    CUresult result = real(made, properties);
    if (result == CUDA_SUCCESS && location_device(properties->location) >= 0)
        add(*made, ROLE_POOL, location_device(properties->location));
    return result;
}

// clang-format off
#define ROLE_OF(made) _Generic(made, CUstream *: ROLE_STREAM, CUmodule *: ROLE_MODULE, \
    CUlibrary *: ROLE_MODULE, CUcontext *: ROLE_CONTEXT)
#define DEFINE_MAKER(name, lookup_name, since, per_thread, handler, parameters, arguments) \
    CUresult handler(__typeof__(name) *real, UNWRAP parameters) { \
        return objects_made(real arguments, made, ROLE_OF(made)); \
    }
OBJECT_MAKERS(DEFINE_MAKER)

#define DEFINE_DESTROYER(name, lookup_name, since, per_thread, handler, parameters, arguments) \
    CUresult handler(__typeof__(name) *real, UNWRAP parameters) { \
        table_value object; \
        bool known = objects_take_to_destroy(handle, &object); \
        CUresult result = real arguments; \
        if (known && !driver_has_freed(result)) \
            objects_put_back(handle, object); \
        return result; \
    }
OBJECT_DESTROYERS(DEFINE_DESTROYER)
// clang-format on
