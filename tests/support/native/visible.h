// Which cards a process sees, and in what order, by CUDA's rules.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "gpus.h"

// The NVML index that one entry of CUDA_VISIBLE_DEVICES means, or -1.
static int find_gpu(const char *entry, size_t length, const struct gpu *gpus, const int *order, int count) {
    if (strncmp(entry, "GPU-", 4) == 0) {
        int found = -1, matches = 0;  // A unique prefix of a UUID is enough.
        for (int i = 0; i < count; i++) {
            if (strncmp(gpus[i].uuid, entry, length) == 0) found = i, matches++;
        }
        return matches == 1 ? found : -1;
    }
    char *end;
    long index = strtol(entry, &end, 10);
    return length && end == entry + length && index >= 0 && index < count ? order[index] : -1;
}

// Fills `visible` with NVML indices, and returns how many.
static int visible_gpus(const struct gpu *gpus, int count, bool cuda, int *visible) {
    const char *ordering = cuda ? getenv("CUDA_DEVICE_ORDER") : NULL;
    const char *entry = cuda ? getenv("CUDA_VISIBLE_DEVICES") : NULL;
    // CUDA's default order need not be NVML's. Reversing it catches code that assumes so.
    bool by_bus = ordering && strcmp(ordering, "PCI_BUS_ID") == 0;
    int order[MAX_GPUS];
    for (int i = 0; i < count; i++) visible[i] = order[i] = by_bus ? i : count - 1 - i;
    if (!entry) return count;

    bool taken[MAX_GPUS] = {false};
    int chosen = 0;
    while (*entry) {
        size_t length = strcspn(entry, ",");
        int index = find_gpu(entry, length, gpus, order, count);
        if (index < 0 || taken[index]) break;
        taken[index] = true;
        visible[chosen++] = index;
        entry += length + (entry[length] == ',');
    }
    return chosen;
}
