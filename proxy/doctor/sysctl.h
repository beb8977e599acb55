/* Reads a number from a file in /proc/sys or /sys. Any thread may call it. */
#ifndef PROXY_DOCTOR_SYSCTL_H
#define PROXY_DOCTOR_SYSCTL_H

#define SYSCTL_UNKNOWN (-1)

/* The path is given as for printf(). Anything but a non-negative int gives SYSCTL_UNKNOWN. */
int sysctl_read_int(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
