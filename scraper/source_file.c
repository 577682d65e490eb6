/* file_sd_configs. Files are polled, which also sees a ConfigMap's swapped links and works on
 * network file systems. */
#include <glob.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "scraper/poller.h"

#define POLL_NS NS_PER_SECOND

enum {
    MEMO_SIGNATURE,
    MEMO_READ_NS
};

struct file_settings {
    VEC(const char *) patterns;
    int64_t refresh_ns;
};

static bool file_load(struct arena *arena, const struct yaml *item, const char *folder,
                      const void **out, struct err *err)
{
    struct file_settings *settings = ARENA_NEW(arena, struct file_settings);
    if (!settings)
        return arena_error(arena, err);
    *out = settings;
    settings->refresh_ns = 5 * NS_PER_MINUTE;
    const struct yaml *files = yaml_find(item, "files");
    if (!yaml_expect_keys(item, YAML_KEYS("files", "refresh_interval"), err) ||
        !source_load_interval(item, &settings->refresh_ns, err) ||
        !settings_expect_texts(files, err))
        return false;
    YAML_EACH(file, files) {
        const char *pattern = NULL;
        const char *extension = strrchr((const char *)file->text.data, '.');
        if (!extension ||
            (strcasecmp(extension, ".json") != 0 && strcasecmp(extension, ".yml") != 0 &&
             strcasecmp(extension, ".yaml") != 0))
            return yaml_fail(file, err, "a file's name must end in .json, .yml or .yaml");
        if (!settings_path(arena, file, folder, &pattern, err))
            return false;
        if (!VEC_PUSH(arena, &settings->patterns, pattern))
            return arena_error(arena, err);
    }
    return settings->patterns.count || yaml_fail(item, err, "files is required");
}

static uint64_t signature_of(const glob_t *found)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < found->gl_pathc; i++) {
        struct stat status = {0};
        stat(found->gl_pathv[i], &status);
        const int64_t facts[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                                 status.st_ctim.tv_nsec};
        hash = hash_bytes(INTERN_KEY(facts), hash_bytes(bytes_of(found->gl_pathv[i]), hash));
    }
    return hash;
}

static bool read_file(struct survey *survey, const char *path)
{
    struct arena *arena = &survey->arena;
    struct finding *finding = survey_add(survey, path);
    struct label origin = {BYTES("__meta_filepath")};
    if (!finding || !arena_copy(arena, bytes_of(path), &origin.value))
        return arena_error(arena, &survey->err);
    struct bytes text;
    struct err *err = &survey->err;
    /* A file that is being rewritten is empty for a moment. */
    finding->failed =
        !file_read(arena, path, SOURCE_DOCUMENT_BYTES, &text, err) ||
        (!text.size && !err_set(err, ERR_INVALID, "it is empty; write [] for no targets")) ||
        !source_read_groups(arena, text, (struct labels){&origin, 1}, &finding->found, err);
    if (finding->failed)
        err_prefix(err, "%s", path);
    return true;
}

static bool file_look(const void *data, struct survey *survey)
{
    const struct file_settings *settings = data;
    glob_t found = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < settings->patterns.count; i++) {
        int status = glob(settings->patterns.items[i], i ? GLOB_APPEND : 0, NULL, &found);
        ok = status == 0 || status == GLOB_NOMATCH ||
             err_set(&survey->err, ERR_IO, "cannot list %s", settings->patterns.items[i]);
    }
    uint64_t signature = signature_of(&found);
    int64_t now_ns = clock_monotonic_ns();
    survey->unchanged = ok && signature == survey->memo[MEMO_SIGNATURE] &&
                        now_ns - (int64_t)survey->memo[MEMO_READ_NS] < settings->refresh_ns;
    if (!survey->unchanged) {
        for (size_t i = 0; ok && i < found.gl_pathc; i++)
            ok = read_file(survey, found.gl_pathv[i]);
        survey->memo[MEMO_SIGNATURE] = err_retryable(survey->err.code) ? 0 : signature;
        survey->memo[MEMO_READ_NS] = (uint64_t)now_ns;
    }
    globfree(&found);
    return ok;
}

static bool file_start(struct source *source, struct err *err)
{
    const struct file_settings *settings = source->settings;
    return poller_start(source, file_look, MIN(POLL_NS, settings->refresh_ns), err);
}

const struct source_kind source_file = {"file_sd_configs", file_load, file_start, poller_stop};
