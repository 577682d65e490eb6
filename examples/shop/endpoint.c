#include "examples/shop/endpoint.h"

#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "examples/shop/sampler.h"

#define REQUEST "GET /debug/pprof/profile?seconds="
#define MAX_SECONDS 120
#define MAX_NAMES 256
#define SAMPLE_NS (1000000000 / SAMPLER_RATE_HZ)

/* The fields of pprof's Profile. */
enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    LOCATION = 4,
    FUNCTION,
    STRING,
    PERIOD_TYPE = 11,
    PERIOD
};

/* A name's place here is its number as a string, as a function and as a location. */
struct profile {
    FILE *out;
    const char *names[MAX_NAMES];
    size_t name_count;
};

/* Room for the deepest stack. */
struct message {
    uint8_t data[256];
    size_t size;
};

static int listener = -1;
static int client = -1;
static time_t due;

static void put_varint(struct message *message, uint64_t value)
{
    for (; value > 127; value >>= 7)
        message->data[message->size++] = (uint8_t)(value | 128);
    message->data[message->size++] = (uint8_t)value;
}

static void put_number(struct message *message, uint64_t field, uint64_t value)
{
    put_varint(message, field << 3);
    put_varint(message, value);
}

static struct message pair(uint64_t first, uint64_t second)
{
    struct message message = {0};
    put_number(&message, 1, first);
    put_number(&message, 2, second);
    return message;
}

static void write_field(FILE *out, uint64_t field, const void *data, size_t size)
{
    struct message head = {0};
    put_varint(&head, field << 3 | 2);
    put_varint(&head, size);
    fwrite(head.data, 1, head.size, out);
    fwrite(data, 1, size, out);
}

static void write_message(FILE *out, uint64_t field, struct message message)
{
    write_field(out, field, message.data, message.size);
}

static size_t add_string(struct profile *profile, const char *name)
{
    write_field(profile->out, STRING, name, strlen(name));
    profile->names[profile->name_count] = name;
    return profile->name_count++;
}

static size_t location_of(struct profile *profile, const char *name)
{
    for (size_t id = 0; id < profile->name_count; id++)
        if (profile->names[id] == name || id == MAX_NAMES - 1)
            return id;
    size_t id = add_string(profile, name);
    struct message line = pair(id, 0), location = pair(id, 0);
    put_varint(&location, 4 << 3 | 2);
    put_varint(&location, line.size);
    memcpy(location.data + location.size, line.data, line.size);
    location.size += line.size;
    write_message(profile->out, FUNCTION, pair(id, id));
    write_message(profile->out, LOCATION, location);
    return id;
}

static void write_sample(void *data, const char *const *names, int count)
{
    struct profile *profile = data;
    struct message sample = {0};
    while (count--)
        put_number(&sample, 1, location_of(profile, names[count]));
    put_number(&sample, 2, SAMPLE_NS);
    write_message(profile->out, SAMPLE, sample);
}

static void write_profile(FILE *out)
{
    struct profile profile = {out};
    struct message period = {0};
    add_string(&profile, "");
    size_t type = add_string(&profile, "cpu"), unit = add_string(&profile, "nanoseconds");
    write_message(out, SAMPLE_TYPE, pair(type, unit));
    write_message(out, PERIOD_TYPE, pair(type, unit));
    put_number(&period, PERIOD, SAMPLE_NS);
    fwrite(period.data, 1, period.size, out);
    sampler_take(write_sample, &profile);
}

static void answer(bool found)
{
    char *reply = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&reply, &size);
    if (out) {
        fprintf(out, "HTTP/1.0 %s\r\n\r\n", found ? "200 OK" : "404 Not Found");
        if (found)
            write_profile(out);
        if (fclose(out) == 0)
            send(client, reply, size, MSG_NOSIGNAL);
    }
    free(reply);
    close(client);
    client = -1;
}

static void take_request(void)
{
    client = accept(listener, NULL, NULL);
    if (client < 0)
        return;
    struct timeval patience = {1, 0};
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    char head[4096] = "";
    recv(client, head, sizeof head - 1, 0);
    bool known = strncmp(head, REQUEST, strlen(REQUEST)) == 0;
    long seconds = known ? strtol(head + strlen(REQUEST), NULL, 10) : 0;
    if (seconds < 1 || seconds > MAX_SECONDS) {
        answer(false);
        return;
    }
    due = time(NULL) + seconds;
    sampler_take(NULL, NULL);
}

bool endpoint_open(const char *port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)strtol(port, NULL, 10))};
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener >= 0 &&
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(listener, 8) == 0)
        return true;
    perror("example-shop: listening");
    return false;
}

void endpoint_poll(void)
{
    if (client < 0)
        take_request();
    else if (time(NULL) >= due)
        answer(true);
}
