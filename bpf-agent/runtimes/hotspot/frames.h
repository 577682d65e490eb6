/* frames.h: steps over the frames of a VM's generated code. Native frames are the agent's. */
#pragma once

#include "bpf-agent/runtimes/hotspot/vm.h"
#include "bpf-agent/runtimes/runtime.h"

/* Stands for code or a method that has gone since the sample, or cannot be shown to have stayed. */
#define HOTSPOT_UNKNOWN_NAME "[unknown Java]"

/* For one sample. */
struct hotspot_frames {
    struct hotspot_vm *vm;
    void (*push)(void *data, const struct runtime_frame *frame);
    bool (*is_native_code)(void *data, uint64_t address);
    void *data;
};

/* `payload` is aligned to 8 bytes, and lasts until the sample's last step. */
void hotspot_frames_begin(struct hotspot_vm *vm, const struct raw_sample *sample,
                          struct bytes payload);

/* The walk's IP is in the code cache. */
enum walk_result hotspot_frames_step(const struct hotspot_frames *frames, struct walk *walk);

/* Steps over one of the VM's few routines in assembly, which have neither a table nor a frame. */
bool hotspot_frames_leave_leaf(const struct hotspot_frames *frames, struct walk *walk);

/* Moves a walk that is stuck to the Java frame that the thread left for native code, if any. */
bool hotspot_frames_resume(const struct hotspot_frames *frames, struct walk *walk);
