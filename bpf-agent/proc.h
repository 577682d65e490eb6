/* proc.h: reads /proc. */
#pragma once

#include "common/base/bytes.h"

/* Opens /proc/PID/NAME for reading, or returns -1. */
int proc_open(uint32_t pid, const char *name);

/* The start of that file, in `space`. Empty if it cannot be read. */
struct bytes proc_read(uint32_t pid, const char *name, uint8_t *space, size_t space_bytes);

/* The last number on the line of /proc/PID/status that starts with `key`, or 0. */
uint64_t proc_status_number(uint32_t pid, const char *key);

/* Calls `visit` for each entry of the folder whose name is a number, until it returns false. */
bool proc_each_id(const char *folder, bool (*visit)(void *data, uint32_t id), void *data);

/* A line of /proc/PID/maps. */
struct proc_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    struct bytes path;
};

/* Visits the executable mappings, by address. False if there is not even one line. */
bool proc_each_code_mapping(uint32_t pid, void (*visit)(void *data, const struct proc_mapping *),
                            void *data);

/* Whether no process has that PID any more. A zombie still has. */
bool proc_is_gone(uint32_t pid);

/* A path without the mark that the kernel puts after that of a deleted file. */
struct bytes proc_without_deleted(struct bytes path);
