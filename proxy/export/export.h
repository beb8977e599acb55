/* What all threads share of an export. */
#ifndef PROXY_EXPORT_EXPORT_H
#define PROXY_EXPORT_EXPORT_H

#include <stdatomic.h>

#include "metacache/nas_clock.h"
#include "proxy/core/identity.h"
#include "proxy/link/link.h"

struct export
{
	const struct config_export *config;

	/* See struct handle_tag. A worker that meets a handle too long to tag asks for its size. */
	uint32_t id;
	uint8_t slot;
	bool slot_inherited; /* an earlier export's handles may have it, so ours must not */
	_Atomic uint8_t bare_size, bare_wanted;
	atomic_bool bare_refused;

	/* `root` is set before `identified`. Later, both of these change only while workers pause.
	 */
	atomic_bool identified;
	struct identity root;
	struct former_roots former;

	struct mounted_paths *mounts; /* the registry's */
	atomic_bool mounted;          /* a MNT has been granted since `root` last changed */
	atomic_bool root_refused;     /* by the NAS, and no MNT has got it since */

	atomic_bool rejected; /* all its links are */
	struct linkset links;
	struct nas_clock *clock;
	struct fences *fences; /* NULL until its pipeline is set up */
};

static inline struct handle_tag
export_tag(const struct export *export)
{
	return (struct handle_tag){ export->id,
				    export->slot_inherited ? HANDLE_NO_SLOT : export->slot,
				    export->bare_size };
}

#endif
