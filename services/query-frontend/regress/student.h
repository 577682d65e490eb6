/* student.h: Student's t distribution. Degrees of freedom need not be whole. */
#pragma once

/* The chance of a value above `t`. */
double student_tail(double t, double freedom);

/* The value that has `tail` above it, for a tail of at most a half. */
double student_quantile(double tail, double freedom);
