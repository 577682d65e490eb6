/* upload.h: --upload-symbols. Offers the server the DWARF of the binaries that a tenant's profiles
 * have frames in, by Pyroscope's debuginfo protocol. Files go one at a time, straight from their
 * descriptors, on a thread of its own. One other thread at a time may call. */
#pragma once

#include "common/collect/http_settings.h"
#include "common/symbols/build_id.h"
#include "common/symbols/debug_file.h"

struct uploader;

/* `url` and `settings` outlive it. */
bool uploader_new(const char *url, const struct http_settings *settings, struct uploader **out,
                  struct err *err) MUST_USE;

/* Gives up what is under way. */
void uploader_free(struct uploader *uploader);

struct upload_offer {
    const char *tenant; /* Empty for no header. */
    const char *path;
    const struct elf_file *file;
    const struct build_ids *ids;
    debug_file_opener *opener;
    void *opener_data;
};

/* Quick for a binary that was offered lately, so offer each whenever it is seen: that is also how a
 * failed upload is tried again. Nothing is borrowed past the call. */
void uploader_offer(struct uploader *uploader, const struct upload_offer *offer);
