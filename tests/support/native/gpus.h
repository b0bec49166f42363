// The simulated cards, in NVML's order, from SIMULATED_GPUS=UUID=MIB,UUID=MIB,...
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define MAX_GPUS 64
#define MIB (1024 * 1024)

struct gpu {
    char uuid[48];
    char name[32];
    size_t total;
};

static int read_gpus(struct gpu *gpus) {
    const char *text = getenv("SIMULATED_GPUS");
    int count = 0, length;
    size_t mib;
    while (text && count < MAX_GPUS && sscanf(text, "%47[^=]=%zu%n", gpus[count].uuid, &mib, &length) == 2) {
        snprintf(gpus[count].name, sizeof gpus[count].name, "Simulated GPU %d", count);
        gpus[count++].total = mib * MIB;
        text += length + (text[length] == ',');
    }
    return count;
}
