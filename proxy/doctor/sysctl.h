/* Reads a number from a file of /proc or /sys. Any thread. */
#ifndef PROXY_DOCTOR_SYSCTL_H
#define PROXY_DOCTOR_SYSCTL_H

#define SYSCTL_UNKNOWN (-1)

/* The format makes the path. */
int sysctl_read_int(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
