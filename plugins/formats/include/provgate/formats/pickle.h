/* Finds Python pickles by their content, and lists what they import. Nothing is executed.
 *
 * It knows bare pickles, the three formats of torch.save(), NumPy's object arrays, zip and tar
 * archives of those, and joblib's compressions. A file in which it finds none may still be one for
 * some other loader. */
#ifndef PROVGATE_FORMATS_PICKLE_H
#define PROVGATE_FORMATS_PICKLE_H

#include <provgate/target.h>

/* A file past one of these limits counts as a pickle whose imports are not all known. */
#define PVG_PICKLE_MAX_WALK (32 << 20) /* bytes of opcodes; counted strings are passed over */
#define PVG_PICKLE_MAX_MARKS 1000000
#define PVG_PICKLE_MAX_IMPORTS 1000
#define PVG_PICKLE_MAX_MEMBERS 1000000 /* of an archive */
/** Of compressed data, only this much is looked at. */
#define PVG_PICKLE_MAX_INFLATED (16 << 20)

/** Stands for an import whose name is not in the file as plain text. */
#define PVG_PICKLE_UNKNOWN_IMPORT "unknown"

/** Only the library allocates one, so members may be appended. */
typedef struct pvg_pickle {
	/** "pickle", "torch", "torchscript", "numpy", "joblib" or "archive". */
	const char *format;
	const char *const *imports; /* as in "torch.Size": ascending, each once; ends with NULL */
	bool complete;		    /* it imports nothing else */
	bool weights_only;	    /* torch.load(weights_only=True) allows all of it */
	bool cut_short;		    /* a zip of torch's that lacks its end */
} pvg_pickle;

/** *@out is NULL if @file is no pickle. Fails only if the file cannot be read. */
PVG_API PVG_MUST_USE bool pvg_pickle_find(pvg_pickle **out, pvg_context *context,
					  const pvg_file *file, pvg_error **err);
PVG_API void pvg_pickle_free(pvg_pickle *self);
PVG_DEFINE_AUTO(pvg_pickle, pvg_pickle_free)

/** False if the first @length bytes of a file of @size show that pvg_pickle_find() would find none.
 *  They nearly always do, for 512 bytes or more. */
PVG_API bool pvg_pickle_may_start(const void *bytes, size_t length, uint64_t size);

/** Whether the Keras model @file (`.keras` or HDF5) holds a serialised Python function. */
PVG_API PVG_MUST_USE bool pvg_pickle_find_keras_lambda(bool *out, pvg_context *context,
						       const pvg_file *file, pvg_error **err);

#endif
