#include "common/bucket/xml.h"

#include <expat.h>
#include <stdio.h>
#include <stdlib.h>

/* Bounds what expat keeps of an unfinished tag. A page of the longest keys takes 4 MiB. */
#define DOCUMENT_MAX_BYTES (8 * MIB)

struct xml {
    XML_Parser parser;
    xml_visit *visit;
    void *data;
    struct err failure;
    size_t fed_bytes;
    size_t text_size;
    char path[256];
    char text[XML_TEXT_MAX_BYTES + 1];
};

static void refuse(struct xml *xml, const char *why)
{
    if (xml->failure.code == ERR_NONE)
        err_format(&xml->failure, ERR_UNAVAILABLE, "the answer's XML %s", why);
    XML_StopParser(xml->parser, XML_FALSE);
}

static void on_start(void *data, const char *name, const char **attributes)
{
    struct xml *xml = data;
    size_t size = strlen(xml->path);
    size_t room = sizeof xml->path - size;
    if ((size_t)snprintf(xml->path + size, room, "/%s", name) >= room)
        refuse(xml, "is nested too deeply");
    xml->text_size = 0;
}

static void on_text(void *data, const char *text, int size)
{
    struct xml *xml = data;
    if ((size_t)size > XML_TEXT_MAX_BYTES - xml->text_size) {
        refuse(xml, "has too long a text");
        return;
    }
    memcpy(xml->text + xml->text_size, text, (size_t)size);
    xml->text_size += (size_t)size;
}

static void on_end(void *data, const char *name)
{
    struct xml *xml = data;
    if (xml->failure.code != ERR_NONE) /* expat may call once more after it was stopped. */
        return;
    xml->text[xml->text_size] = '\0';
    if (!xml->visit(xml->data, xml->path, bytes_of(xml->text), &xml->failure))
        XML_StopParser(xml->parser, XML_FALSE);
    *strrchr(xml->path, '/') = '\0';
    xml->text_size = 0;
}

static void on_doctype(void *data, const char *name, const char *system_id, const char *public_id,
                       int has_subset)
{
    refuse(data, "has a DOCTYPE, as a web page does");
}

struct xml *xml_new(xml_visit *visit, void *data)
{
    struct xml *xml = calloc(1, sizeof *xml);
    if (!xml || !(xml->parser = XML_ParserCreate(NULL))) {
        free(xml);
        return NULL;
    }
    xml->visit = visit;
    xml->data = data;
    XML_SetUserData(xml->parser, xml);
    XML_SetElementHandler(xml->parser, on_start, on_end);
    XML_SetCharacterDataHandler(xml->parser, on_text);
    XML_SetStartDoctypeDeclHandler(xml->parser, on_doctype);
    return xml;
}

void xml_free(struct xml *xml)
{
    if (xml)
        XML_ParserFree(xml->parser);
    free(xml);
}

bool xml_feed(struct xml *xml, struct bytes piece, bool last, struct err *err)
{
    xml->fed_bytes += piece.size;
    if (xml->fed_bytes > DOCUMENT_MAX_BYTES)
        return err_set(err, ERR_UNAVAILABLE, "the answer's XML is too long");
    if (XML_Parse(xml->parser, (const char *)piece.data, (int)piece.size, last) == XML_STATUS_OK)
        return true;
    if (xml->failure.code == ERR_NONE)
        return err_set(err, ERR_UNAVAILABLE, "the answer's XML is broken: %s",
                       XML_ErrorString(XML_GetErrorCode(xml->parser)));
    *err = xml->failure;
    return false;
}

struct search {
    struct bytes suffix;
    char *out;
    size_t out_size;
    bool found;
};

static bool search_visit(void *data, const char *path, struct bytes text, struct err *err)
{
    struct search *search = data;
    if (!bytes_has_suffix(bytes_of(path), search->suffix))
        return true;
    snprintf(search->out, search->out_size, "%s", (const char *)text.data);
    search->found = true;
    return err_set(err, ERR_CANCELED, "found");
}

bool xml_find(struct bytes document, const char *suffix, char *out, size_t out_size)
{
    *out = '\0';
    struct search search = {bytes_of(suffix), out, out_size};
    struct xml *xml = xml_new(search_visit, &search);
    struct err err;
    bool stopped = xml && !xml_feed(xml, document, true, &err);
    xml_free(xml);
    return stopped && search.found;
}
