#include "common/symbols/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty declares its own. */
#include <libiberty/demangle.h>

/* libiberty refuses longer C++ names, since its use of the stack grows with them. Parameters come
 * last and are not read, so a longer name is tried by its beginning. */
#define MANGLED_CXX_MAX_BYTES 1024
#define TREE_MAX_VISITS 20000

struct output {
    uint8_t text[FRAME_MAX_NAME_BYTES];
    size_t size;
    jmp_buf full;
};

bool demangle_copy_text(struct arena *arena, struct bytes text, struct bytes *out)
{
    if (!arena_copy(arena, bytes_slice(text, 0, FRAME_MAX_NAME_BYTES), out))
        return false;
    uint8_t *data = (uint8_t *)out->data;
    for (size_t at = 0; (at += bytes_utf8_prefix(bytes_slice(*out, at, SIZE_MAX))) < out->size;)
        data[at] = '?';
    for (uint8_t *nul = data; (nul = memchr(nul, 0, (size_t)(data + out->size - nul)));)
        *nul = '?';
    return true;
}

static struct bytes without_suffixes(struct bytes name)
{
    static const char *const words[] = {
        ".cold",   ".isra",       ".part", ".constprop",   ".lto_priv", ".llvm",
        ".__uniq", ".localalias", ".warm", ".specialized", ".__part",
    };
    for (size_t i = 0; i < COUNT_OF(words);) {
        struct bytes stem = name;
        while (stem.size && isdigit(stem.data[stem.size - 1]))
            stem.size--;
        bool numbered = stem.size < name.size && bytes_has_suffix(stem, BYTES("."));
        stem.size = numbered ? stem.size - 1 : name.size;
        struct bytes word = bytes_of(words[i++]);
        if (stem.size > word.size && bytes_has_suffix(stem, word)) {
            name.size = stem.size - word.size;
            i = 0;
        }
    }
    return name;
}

/* Back references let a short name stand for gigabytes, and only a jump stops the printing. The
 * one thing that libiberty prints from the heap is a Unicode identifier, so it waits for ASCII. */
static void append(const char *text, size_t size, void *data)
{
    struct output *output = data;
    size_t fits = MIN(size, sizeof output->text - output->size);
    if (fits)
        memcpy(output->text + output->size, text, fits);
    output->size += fits;
    if (fits == size)
        return;
    bool ascii = true;
    for (size_t i = 0; i < size; i++)
        ascii &= (uint8_t)text[i] < 0x80;
    if (ascii || size == 255) /* The C++ printer's whole buffer. */
        longjmp(output->full, 1);
}

typedef int demangler(const char *mangled, int options, demangle_callbackref print, void *data);

static bool run(demangler *demangle, const char *mangled, struct output *output)
{
    output->size = 0;
    if (setjmp(output->full))
        return true;
    return demangle(mangled, DMGL_ANSI, append, output) && output->size;
}

/* A Rust binder is "FG" or "DG" and a count in base 62. libiberty counts up to it even where it
 * prints nothing, and no real one has three digits. */
static bool has_huge_binder(const char *name)
{
    for (const char *at = name + 1; (at = strchr(at, 'G')); at++) {
        size_t digits = 0;
        while ((at[-1] == 'F' || at[-1] == 'D') && isalnum((uint8_t)at[1 + digits]))
            digits++;
        if (digits >= 3 && at[1 + digits] == '_')
            return true;
    }
    return false;
}

struct tree {
    uintptr_t first;
    size_t size_bytes;
    size_t visits;
};

static void visit(struct tree *tree, const struct demangle_component *node)
{
    if ((uintptr_t)node - tree->first >= tree->size_bytes ||
        ((uintptr_t)node - tree->first) % sizeof *node || ++tree->visits > TREE_MAX_VISITS)
        return;
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
        return;
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
        visit(tree, node->u.s_unary_num.sub);
        return;
    case DEMANGLE_COMPONENT_CTOR:
    case DEMANGLE_COMPONENT_DTOR:
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
        visit(tree, node->u.s_ctor.name);
        return;
    default:
        visit(tree, node->u.s_binary.left);
        visit(tree, node->u.s_binary.right);
    }
}

/* To expand a parameter pack, libiberty searches the name's tree without printing, and back
 * references can make that tree exponentially large. */
static bool has_huge_pack(const char *name)
{
    if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ") && !strstr(name, "sP"))
        return false;
    void *memory = NULL;
    const struct demangle_component *root = cplus_demangle_v3_components(name, DMGL_ANSI, &memory);
    if (!root)
        return true;
    struct tree tree = {(uintptr_t)memory, 2 * strlen(name) * sizeof *root};
    visit(&tree, root);
    free(memory);
    return tree.visits > TREE_MAX_VISITS;
}

static bool demangle(struct bytes symbol, struct output *output)
{
    bool rust = bytes_has_prefix(symbol, BYTES("_R"));
    if (!rust && !bytes_has_prefix(symbol, BYTES("_Z")))
        return false;
    char name[FRAME_MAX_NAME_BYTES + 1];
    memcpy(name, symbol.data, symbol.size);
    name[symbol.size] = 0;
    if (rust)
        return !has_huge_binder(name) && run(rust_demangle_callback, name, output);
    /* Rust's older names are valid C++ too. */
    if (run(rust_demangle_callback, name, output))
        return true;
    name[MIN(symbol.size, (size_t)MANGLED_CXX_MAX_BYTES)] = 0;
    return !has_huge_pack(name) && run(cplus_demangle_v3_callback, name, output);
}

bool demangle_symbol(struct arena *arena, struct bytes symbol, struct named_frame *frame)
{
    symbol = bytes_slice(symbol, 0, FRAME_MAX_NAME_BYTES);
    size_t version = bytes_find(symbol, BYTES("@"));
    symbol = without_suffixes(version ? bytes_slice(symbol, 0, version) : symbol);
    struct output output;
    frame->system_name = (struct bytes){0};
    if (!demangle(symbol, &output))
        return demangle_copy_text(arena, symbol, &frame->function);
    return demangle_copy_text(arena, (struct bytes){output.text, output.size}, &frame->function) &&
           demangle_copy_text(arena, symbol, &frame->system_name);
}
