/* What is read from a Go program: the labels that BPF copied, and the file's version and code. */
#include <assert.h>

#include "bpf-agent/runtimes/go/labels.h"
#include "bpf-agent/runtimes/go/program.h"

/* The input is a whole file's one segment, which begins with its build information. */
static void check_file(struct bytes in)
{
    struct elf_segment segment = {PT_LOAD, PF_X, .file_bytes = in.size, .memory_bytes = in.size};
    struct elf_section section = {".go.buildinfo", SHT_PROGBITS, .size_bytes = in.size};
    struct elf_file file = {.fd = -1,
                            .memory = in,
                            .size_bytes = in.size,
                            .segments = &segment,
                            .segment_count = 1,
                            .sections = &section,
                            .section_count = 1};
    struct go_offsets offsets;
    struct err err;
    if (go_program_offsets(&file, 0, &offsets, &err))
        assert(offsets.m_goroutine && offsets.g_labels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct go_labels labels;
    go_labels_read((struct bytes){data, size}, &labels);
    for (const struct label *label = labels.items; label < labels.items + labels.count; label++)
        assert(label->name.size && label->name.data + label->name.size <= data + size &&
               label->value.data + label->value.size <= data + size);
    check_file((struct bytes){data, size});
    return 0;
}
