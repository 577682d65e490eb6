/* toy.h: the state of a pretend interpreter, which the case "toy" of cases.c keeps in the variable
 * toy_machine. Each call of its native function toy_evaluate() runs one of its functions. */
#pragma once

#include <linux/types.h>

#define TOY_VERSION 1
#define TOY_MAX_DEPTH 8

struct toy_frame {
    __u64 name; /* The address of 16 bytes of text. */
    __u64 line;
};

struct toy_machine {
    __u64 version;
    __u64 depth;
    struct toy_frame frames[TOY_MAX_DEPTH]; /* Outermost first. */
};

struct toy_layout {
    __u64 machine;
};
