#include "common/formats/perf_script.h"

#include "common/base/clock.h"
#include "common/formats/measure.h"
#include "common/formats/text_file.h"

#define MAX_EVENTS 256
#define LINES_TO_SNIFF 20

/* The line that starts a sample: comm pid/tid [cpu] time: period event: rest */
struct header {
    struct bytes comm;
    int64_t time_ns; /* Negative if it is not printed. */
    int64_t period;  /* The same. */
    struct bytes event;
    struct bytes rest;
};

/* address symbol+offset (binary) */
struct frame_line {
    uint64_t address;
    struct bytes symbol;
    struct bytes binary;
};

struct perf_event {
    struct profile *profile;
    bool by_rate; /* Each sample is worth one period of `scale`, whatever perf printed. */
    struct decimal_scale scale;
};

struct perf_script {
    struct reading *r;
    struct intern event_names;
    VEC(struct perf_event) events;
    struct intern frame_lines;
    VEC(uint32_t) line_frames;
    int64_t first_ns;
    int64_t last_ns;

    /* The sample being read. */
    bool in_sample;
    struct header header;
    VEC(uint32_t) frames; /* Leaf first. */
};

static bool only(struct bytes word, const char *allowed)
{
    for (size_t i = 0; i < word.size; i++)
        if (!word.data[i] || !strchr(allowed, word.data[i]))
            return false;
    return word.size > 0;
}

static struct bytes inner(struct bytes word, size_t front, size_t back)
{
    return bytes_slice(word, front, word.size - MIN(back, word.size));
}

static bool is_pid(struct bytes word)
{
    return only(word, "0123456789/-") && word.data[word.size - 1] > '/';
}

static bool is_cpu(struct bytes word)
{
    return word.size > 2 && word.data[0] == '[' && word.data[word.size - 1] == ']' &&
           only(inner(word, 1, 1), "-0123456789");
}

static bool read_time(struct bytes word, int64_t *time_ns)
{
    decimal seconds;
    if (!bytes_has_suffix(word, BYTES(":")) || !only(inner(word, 0, 1), "0123456789.") ||
        !decimal_parse(inner(word, 0, 1), &seconds) ||
        seconds / DECIMAL_ONE >= INT64_MAX / NS_PER_SECOND)
        return false;
    *time_ns = (int64_t)(seconds / (DECIMAL_ONE / NS_PER_SECOND));
    return true;
}

/* A command may hold blanks and numbers, so the line is read outwards from its first word that
 * ends in a colon and follows a number: the time, or else the event. */
static bool parse_header(struct bytes line, struct header *out)
{
    *out = (struct header){.time_ns = -1, .period = -1};
    struct bytes rest = line, word, previous = {0};
    for (;; previous = word) {
        word = text_take_first_word(&rest);
        if (!word.size)
            return false;
        if (bytes_has_suffix(word, BYTES(":")) &&
            (is_pid(previous) || is_cpu(previous) ||
             (previous.size && memchr(word.data, '.', word.size) &&
              read_time(word, &out->time_ns))))
            break;
    }
    struct bytes before = bytes_slice(line, 0, (size_t)(word.data - line.data));
    bool timed = read_time(word, &out->time_ns);
    if (timed) {
        struct bytes after = rest;
        word = text_take_first_word(&after);
        if (only(word, "0123456789") && bytes_to_i64(word, &out->period)) {
            rest = after;
            word = text_take_first_word(&after);
        }
        if (bytes_has_suffix(word, BYTES(":")))
            rest = after;
        else
            word.size = 0;
    }
    out->event = inner(word, 0, 1);
    out->rest = rest;

    /* With no time between them, a second number after the PID is the period. */
    struct bytes comm = before;
    word = text_take_last_word(&comm);
    struct bytes shorter = comm;
    struct bytes second = text_take_last_word(&shorter);
    if (!timed && (is_cpu(second) || is_pid(second)) && only(word, "0123456789") &&
        bytes_to_i64(word, &out->period)) {
        before = comm;
        comm = shorter;
        word = second;
    }
    if (is_cpu(word)) {
        before = comm;
        word = text_take_last_word(&comm);
    }
    out->comm = text_trim(is_pid(word) ? comm : before);
    return true;
}

/* Takes "(binary)" off the end. A binary's name may hold brackets: "(/bin/x (deleted))". */
static struct bytes take_binary(struct bytes *text)
{
    if (!bytes_has_suffix(*text, BYTES(")")))
        return (struct bytes){0};
    size_t open = 0;
    for (size_t i = text->size; i--;) {
        open += (text->data[i] == ')') - (text->data[i] == '(');
        if (open)
            continue;
        if (i && text->data[i - 1] != ' ' && text->data[i - 1] != '\t')
            break; /* A function's parameters. */
        struct bytes binary = inner(*text, i + 1, 1);
        *text = text_trim(bytes_slice(*text, 0, i));
        return binary;
    }
    return (struct bytes){0};
}

static bool parse_frame(struct bytes line, struct frame_line *out)
{
    static const char hex[] = "0123456789abcdef";
    struct bytes address = text_take_first_word(&line);
    if (address.size > 16 || !only(address, hex))
        return false;
    *out = (struct frame_line){0};
    for (size_t i = 0; i < address.size; i++)
        out->address = out->address << 4 | (uint64_t)(strchr(hex, address.data[i]) - hex);
    out->binary = take_binary(&line);
    const uint8_t *plus = line.size ? memrchr(line.data, '+', line.size) : NULL;
    struct bytes offset = plus ? inner(line, (size_t)(plus - line.data), 0) : (struct bytes){0};
    if (bytes_has_prefix(offset, BYTES("+0x")) && only(inner(offset, 3, 0), hex))
        line.size -= offset.size;
    if (!bytes_equal(line, BYTES("[unknown]")))
        out->symbol = line;
    if (bytes_equal(out->binary, BYTES("[unknown]")))
        out->binary.size = 0;
    return true;
}

static bool convert_frame(struct reading *r, const struct frame_line *line, uint32_t *id)
{
    struct frame frame = {.inlined = bytes_equal(line->binary, BYTES("inlined"))};
    if (!reading_name(r, line->symbol, &frame.name) ||
        (!frame.inlined && !reading_string(r, line->binary, &frame.binary)))
        return false;
    if (bytes_equal(line->binary, BYTES("[kernel.kallsyms]")) &&
        !reading_string(r, BYTES("kernel"), &frame.kind))
        return false;
    /* Outside any binary an address is often garbage from a broken walk, and would only scatter. */
    if (!frame.name && frame.binary) {
        frame.address = line->address;
        frame.address_kind = ADDRESS_RAW;
    }
    return reading_frame(r, frame, id);
}

/* Sets *is_frame, and adds the frame if it is one. */
static bool read_frame(struct perf_script *p, struct bytes text, bool *is_frame)
{
    struct reading *r = p->r;
    uint32_t known;
    *is_frame = true;
    if (!intern_find(&p->frame_lines, text, &known)) {
        struct frame_line line;
        uint32_t id;
        if (!(*is_frame = parse_frame(text, &line)))
            return true;
        if (!convert_frame(r, &line, &id))
            return false;
        if (!intern_borrow(&p->frame_lines, text, &known) ||
            !VEC_PUSH(r->scratch, &p->line_frames, id))
            return reading_no_memory(r);
    }
    return VEC_PUSH(r->scratch, &p->frames, p->line_frames.items[known]) || reading_no_memory(r);
}

/* "cycles" of cycles:pp, cpu_core/cycles/P and cycles/period=1000/. A tracepoint stays whole. */
static struct bytes bare_event(struct bytes event)
{
    if (event.size && memchr(event.data, '/', event.size)) {
        struct bytes unit = bytes_split(&event, '/');
        struct bytes terms = bytes_split(&event, '/');
        struct bytes term = bytes_split(&terms, ',');
        event = term.size && !memchr(term.data, '=', term.size) ? term : unit;
    }
    const uint8_t *colon = event.size ? memrchr(event.data, ':', event.size) : NULL;
    size_t at = colon ? (size_t)(colon - event.data) : 0;
    return colon && only(inner(event, at + 1, 0), "ukhIGHpPSDWebR") ? bytes_slice(event, 0, at)
                                                                    : event;
}

static bool add_event(struct perf_script *p, struct bytes name)
{
    struct reading *r = p->r;
    bool clock = !name.size || bytes_equal(name, BYTES("cpu-clock")) ||
                 bytes_equal(name, BYTES("task-clock"));
    bool cycles = bytes_equal(name, BYTES("cycles")) || bytes_equal(name, BYTES("cpu-cycles"));
    bool stated = r->options->rate_stated && r->options->rate_hz;
    bool has_period = p->header.period >= 0;
    uint32_t rate_hz = stated ? r->options->rate_hz : FORMAT_DEFAULT_RATE_HZ;
    struct perf_event event = {
        .by_rate = (clock || cycles) && (stated || !has_period || !name.size),
        .scale = measure_rate_scale(rate_hz),
    };
    if (event.by_rate && !stated)
        reading_note(r, "The file does not say how long a sample is; %d Hz was assumed.",
                     FORMAT_DEFAULT_RATE_HZ);
    else if (cycles && !stated)
        reading_note(r,
                     "The values are cycles; give the rate of `perf record -F` to get CPU time.");

    const char *type_id = clock || event.by_rate ? TYPE_ID_CPU : "perf:events:count::";
    uint32_t text;
    if (!(event.profile = reading_add_profile(r, &type_id, 1)) || !reading_string(r, name, &text))
        return false;
    if (event.by_rate)
        event.profile->period = NS_PER_SECOND / rate_hz;
    else if (clock)
        event.profile->period = p->header.period;
    else
        event.profile->types[0].sample_type = symbols_text(&r->batch->symbols, text);
    return VEC_PUSH(r->scratch, &p->events, event) || reading_no_memory(r);
}

static bool find_event(struct perf_script *p, struct perf_event **out)
{
    struct bytes name = bare_event(p->header.event);
    uint32_t at;
    if (!intern_borrow(&p->event_names, name, &at))
        return reading_no_memory(p->r);
    if (at == MAX_EVENTS)
        return err_set(p->r->err, ERR_LIMIT, "the file has more than %d kinds of event",
                       MAX_EVENTS);
    if (at == p->events.count && !add_event(p, name))
        return false;
    *out = &p->events.items[at];
    return true;
}

static bool label_comm(struct reading *r, struct bytes comm, uint32_t *label_set)
{
    uint32_t text;
    if (!reading_string(r, comm, &text))
        return false;
    struct label label = {BYTES("comm"), symbols_text(&r->batch->symbols, text)};
    return label_sets_add(&r->batch->label_sets, labels_normalize(&label, 1), label_set) ||
           reading_no_memory(r);
}

static bool finish_sample(struct perf_script *p)
{
    if (!p->in_sample)
        return true;
    p->in_sample = false;
    const struct header *header = &p->header;
    bool is_frame;
    struct perf_event *event = NULL;
    struct sample sample = {0};
    if ((!p->frames.count && !read_frame(p, header->rest, &is_frame)) || !find_event(p, &event) ||
        !label_comm(p->r, header->comm, &sample.label_set))
        return false;
    struct stack_path path = {0};
    while (p->frames.count)
        if (!reading_call(p->r, &path, p->frames.items[--p->frames.count]))
            return false;
    sample.stack = path.node;

    if (header->time_ns >= 0) {
        p->first_ns = MIN(p->first_ns, header->time_ns);
        p->last_ns = MAX(p->last_ns, header->time_ns);
    }
    int64_t value = header->period >= 0 ? header->period : 1;
    return (!event->by_rate || decimal_scale(&event->scale, DECIMAL_ONE, &value)) &&
           reading_add_sample(p->r, event->profile, sample, &value);
}

static bool read_line(struct perf_script *p, struct bytes line)
{
    struct bytes text = text_trim(line);
    if (!text.size || text.data[0] == '#')
        return true;

    /* Without call graphs a header is indented too, and a command such as `cc` looks like an
     * address, so whatever reads as a header is one. */
    struct header header;
    uint32_t known;
    if (!intern_find(&p->frame_lines, text, &known) && parse_header(text, &header)) {
        if (!finish_sample(p))
            return false;
        p->header = header;
        p->in_sample = !bytes_has_prefix(header.event, BYTES("PERF_RECORD_")) &&
                       !bytes_has_prefix(header.rest, BYTES("PERF_RECORD_"));
        return true;
    }
    bool is_frame = false;
    if (p->in_sample && !read_frame(p, text, &is_frame))
        return false;
    /* What else is indented is a source line, or registers. */
    return is_frame || (p->in_sample && text.data != line.data) ||
           err_set(p->r->err, ERR_INVALID,
                   "\"%.*s\" is neither a sample nor a frame of `perf script`", BYTES_ARG(text));
}

bool perf_script_read(struct reading *r, struct bytes text)
{
    struct perf_script p = {r, .event_names.arena = r->scratch, .frame_lines.arena = r->scratch,
                            .first_ns = INT64_MAX};
    struct text_lines lines = {.rest = text};
    for (struct bytes line; text_next_line(&lines, &line);)
        if (!read_line(&p, line))
            return err_wrap(r->err, "line %zu", lines.number);
    if (!finish_sample(&p))
        return false;
    VEC_EACH(event, &p.events)
        event->profile->duration_ns = MAX(p.last_ns - p.first_ns, 0);
    return true;
}

/* A folded stack can look like a header, but is not followed by a frame that ends in no count. */
bool perf_script_is_likely(struct bytes text)
{
    struct text_lines lines = {.rest = text};
    struct bytes line;
    bool after_header = false;
    for (size_t seen = 0; seen < LINES_TO_SNIFF && text_next_line(&lines, &line);) {
        line = text_trim(line);
        if (!line.size || line.data[0] == '#')
            continue;
        seen++;
        struct header header;
        struct frame_line frame;
        int64_t count;
        bool is_header = parse_header(line, &header);
        if ((is_header || after_header) && parse_frame(is_header ? header.rest : line, &frame) &&
            !bytes_to_i64(text_take_last_word(&line), &count))
            return true;
        after_header = is_header;
    }
    return false;
}
