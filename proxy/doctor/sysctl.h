/* Reads a number from a file in /proc/sys or /sys. Any thread may call it. */
#ifndef PROXY_DOCTOR_SYSCTL_H
#define PROXY_DOCTOR_SYSCTL_H

#define SYSCTL_UNKNOWN (-1)

/*
 * The arguments give the path, as for printf(). Returns SYSCTL_UNKNOWN unless the file holds a
 * non-negative int.
 */
int sysctl_read_int(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
