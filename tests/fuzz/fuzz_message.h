/* Helpers that the fuzz targets for calls and replies share. */
#ifndef TESTS_FUZZ_FUZZ_MESSAGE_H
#define TESTS_FUZZ_FUZZ_MESSAGE_H

#include <assert.h>
#include <string.h>

#include "proxy/front/translate.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns an export in the state that `choice` selects, with id 1 and the root handle "root". */
static inline struct export *
choose_export(uint8_t choice)
{
	static const struct handle_template templates[] = { { 0, { 63, "a" } },
							    { 1, { 64, "b" } } };
	static struct config_export config;
	static struct export export = { .config = &config,
					.id = 1,
					.templates = templates,
					.root = {
						.handle = { 4, "root" }, .fsid = 1, .fileid = 2 } };

	config.read_only = (choice & 1) != 0;
	export.identified = (choice & 2) == 0;
	export.bare_size = (choice & 4) != 0 ? NFS3_FHSIZE : 0;
	export.bare_refused = (choice & 8) != 0;
	export.template_count = (choice & 16) != 0 ? 2 : 0;
	return &export;
}

/* libnfs is not instrumented, so ASan checks only the bytes that we read ourselves. */
static inline void
touch(const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		(void)((const volatile char *)data)[i];
}

static inline void
touch_string(const char *text)
{
	touch(text, strlen(text) + 1);
}

static inline void
touch_handle(const nfs_fh3 *handle)
{
	if (handle == NULL)
		return;
	assert(handle->data.data_len <= NFS3_FHSIZE);
	touch(handle->data.data_val, handle->data.data_len);
}

static inline void
touch_acl(struct acl_lists lists)
{
	static char buffer[ACL_LISTS_MAX];
	struct acl_lists copy = acl_select(lists, ACL_MASK_ACCESS | ACL_MASK_DEFAULT, buffer);

	acl_xor_owners(copy, 1, 2);
	acl_xor_owners(copy, 1, 2);
	assert(copy.size == lists.size && acl_equal(copy, lists, UINT32_MAX));
}

#endif
