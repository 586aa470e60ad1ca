#include "watch/nvml.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/nvml.h"
#include "records/format.h"

typedef struct {
    nvml_view *view;
    int device;
} listing;

static void list_entry(pid_t pid, int64_t bytes, void *context) {
    listing *work = context;
    *ARRAY_APPEND(work->view->entries) = (nvml_entry){work->device, pid, bytes};
}

static int read_device(const nvml_functions *nvml, unsigned index, nvml_view *view) {
    nvml_device *totals = ARRAY_APPEND(view->devices);
    void *device = NULL;
    int result = nvml->handle(index, &device);
    if (result != NVML_SUCCESS)
        return result;
    nvml_memory memory = {.version = sizeof memory | 2 << 24};
    if (nvml->memory && nvml->memory(device, &memory) == NVML_SUCCESS)
        *totals = (nvml_device){(int64_t)memory.total, (int64_t)memory.used};
    return nvml_each_process(nvml, device, list_entry, &(listing){view, (int)index});
}

nvml_view nvml_look(void) {
    nvml_view view = {0};
    nvml_functions nvml;
    if (!nvml_load(&nvml)) {
        view.problem = memory_format("NVML could not be loaded (%s)", dlerror());
        return view;
    }
    int result = nvml.start();
    if (result != NVML_SUCCESS) {
        view.problem = memory_format("NVML did not start (%s)", nvml.explain(result));
        return view;
    }
    unsigned count = 0;
    if ((result = nvml.count(&count)) != NVML_SUCCESS)
        view.problem = memory_format("NVML could not count the GPUs (%s)", nvml.explain(result));
    for (unsigned index = 0; index < count; index++)
        if ((result = read_device(&nvml, index, &view)) != NVML_SUCCESS && !view.problem)
            view.problem = memory_format("NVML could not list the processes of GPU %u (%s)", index,
                                         nvml.explain(result));
    nvml.stop();
    return view;
}

void nvml_free(nvml_view *view) {
    free(view->problem);
    free(view->devices.items);
    free(view->entries.items);
}

int64_t nvml_bytes_of(const nvml_view *view, pid_t pid, int *device) {
    int64_t sum = 0;
    int64_t most = 0;
    ARRAY_EACH (entry, view->entries) {
        if (entry->pid != pid)
            continue;
        sum += entry->bytes;
        if (entry->bytes > most) {
            most = entry->bytes;
            *device = entry->device;
        }
    }
    return sum;
}

int nvml_number_of(const char *uuid) {
    static char uuids[MOST_DEVICES][96];
    static bool asked;
    nvml_functions nvml;
    if (!asked && nvml_load(&nvml) && nvml.start() == NVML_SUCCESS) {
        unsigned count = 0;
        nvml.count(&count);
        for (unsigned index = 0; index < count && index < MOST_DEVICES; index++) {
            void *device = NULL;
            if (nvml.handle(index, &device) == NVML_SUCCESS)
                nvml.uuid(device, uuids[index], sizeof *uuids);
        }
        nvml.stop();
    }
    asked = true;
    for (int index = 0; index < MOST_DEVICES; index++)
        if (strcmp(uuids[index], uuid) == 0)
            return index;
    return -1;
}
