/* Verifiers. One applies when any of its files exists, and runs in two phases. In `claim` it reads
 * its evidence and says which digests that records. The core then hashes the claimed files of all
 * verifiers in one batch, and reports each claim that fails. In `check` it does the rest, with the
 * digests at hand.
 *
 * A callback that returns false with PVG_EINVALID or PVG_ENOTFOUND has found a fault in the
 * artifact: the error becomes a finding. With any other code it could not tell. After a false
 * `claim` there is no `check`. The callbacks of one run come on one thread, but several runs may
 * be under way at once: keep state in pvg_check_keep(), not in globals. */
#ifndef PROVGATE_VERIFIER_H
#define PROVGATE_VERIFIER_H

#include <provgate/operation.h>
#include <provgate/shape.h>
#include <provgate/target.h>

/** One run of one verifier on one target. */
typedef struct pvg_check pvg_check;

/** A setting that a policy may give the verifier beside its level. */
struct pvg_option {
	struct pvg_field field;
	/** The value is a file's name or a list of them, relative to the policy. In its place the
	 *  verifier gets a list of {"name", "text"}, so a stored policy needs none of those files.
	 */
	bool files;
	/** For such a list: `--FLAG FILE` makes the verifier required with the files so given, on
	 *  top of whatever the policy demands. */
	const char *flag;
	const char *help;
	/** The value is a list of sets of the verifier's other options, each read as they are. */
	bool sets;
	uint64_t reserved[1];
};

/** A list of options: PVG_OPTIONS(PVG_OPTION(.field = { "limit", PVG_U64 }, .help = "...")). A
 *  policy may leave any of them out. */
#define PVG_OPTIONS(...) ((const struct pvg_option *const[]){ __VA_ARGS__, NULL })
#define PVG_OPTION(...) (&(const struct pvg_option){ __VA_ARGS__ })

struct pvg_verifier {
	uint32_t size;		 /* sizeof(struct pvg_verifier) */
	const char *id;		 /* "plugin.name" */
	const char *description; /* one line */
	const char *caveat;	 /* what a pass does not prove, or NULL */
	/** Paths from the top, or globs. A glob without `/` matches a file's name at any depth. See
	 *  PVG_WORDS; NULL applies to every target. */
	const char *const *files;
	/** Applies instead to stored documents of this `type`; see struct pvg_container. */
	const char *type;
	bool last; /* checks after all others, when coverage is known */
	const struct pvg_option *const *options; /* see PVG_OPTIONS; may be NULL */
	/** Checks the options as a whole when a policy loads. May be NULL, like the next two. */
	bool (*check_options)(pvg_context *context, json_object *options, pvg_error **err);
	bool (*claim)(pvg_check *check, pvg_error **err);
	bool (*check)(pvg_check *check, pvg_error **err);
	/** The names that it passes to pvg_check_with(). A `--with` name that no verifier lists is
	 * a usage error, so that a mistyped one cannot skip a check. */
	const char *const *with;
	/** The codes of faults that an earlier release of this verifier let pass. They only warn
	 *  about an activation that was made before the code was listed here. Never remove one. */
	const char *const *added_codes;
	/** The facts that an earlier release worked out otherwise. An assertion that such an
	 *  activation already had on one of them only warns about it. Never remove one. */
	const char *const *revised_facts;
	/** It runs on each directory, the top included, that directly holds one of its files. The
	 *  check's target is then that directory, with its own paths, facts and kept values. */
	bool subdirectories;
	/** It checks after even the `last` ones, when pvg_check_facts() has all of theirs. */
	bool reads_facts;
	/** It also runs on the parts of a container that are meant for a few verifiers only. */
	bool every_part;
	void *data; /* for pvg_check_data(); several runs may read it at once */
	/** More parameters for every gated operation; see PVG_PARAMETERS. */
	const struct pvg_parameter *const *flags;
	/** Adds what the operation's @input asks by those to @options, which hold what it asks by
	 *  the options' own flags. Unless they stay empty, the verifier is required with them.
	 *  @of_policy are the policy's options for it, or NULL. */
	bool (*read_flags)(json_object *options, pvg_context *context, json_object *input,
			   json_object *of_policy, pvg_error **err);
	/** `--FLAG FILE` gives one more version of its first file; see pvg_target_evidence(). As
	 *  that need not be in the listing, the verifier runs on every target. */
	const char *evidence_flag;
	/** The codes of its findings that also stop `pin` and `sign`, or "*" for all. These are
	 *  faults of the files themselves, which no evidence can mend. */
	const char *const *refuses_recording;
};

PVG_API pvg_context *pvg_check_context(const pvg_check *check);
PVG_API pvg_target *pvg_check_target(const pvg_check *check);
/** The directory of the check's target in its tree: "", unless it is a subdirectory. */
PVG_API const char *pvg_check_place(const pvg_check *check);
/** All that is being gated: the container, if the check's tree is a part of one. */
PVG_API pvg_target *pvg_check_release(const pvg_check *check);
/** How many files the release would serve, in all of its parts, and their size. */
PVG_API void pvg_check_served(uint64_t *count, uint64_t *bytes, const pvg_check *check);
/** Whether the caller or the policy leaves @path out. Evidence that lists it is then not wrong. */
PVG_API bool pvg_check_excludes(const pvg_check *check, const char *path);
PVG_API void *pvg_check_data(const pvg_check *check);
/** The target given as `--with @name=TARGET`, or NULL. */
PVG_API pvg_target *pvg_check_with(const pvg_check *check, const char *name);
/** The policy's options for this verifier: always an object. */
PVG_API json_object *pvg_check_options(const pvg_check *check);
/** Whether the level is `required`: then what the verifier had to leave unchecked must refuse. */
PVG_API bool pvg_check_is_required(const pvg_check *check);
/** Whether the run is for `pin` or `sign`; see `refuses_recording`. */
PVG_API bool pvg_check_is_recording(const pvg_check *check);

/** Keeps @value under @key until all verifiers are done with the target, then calls @release. They
 *  all share these keys, so that evidence is parsed once: start a key with the plugin's name. */
PVG_API void pvg_check_keep(pvg_check *check, const char *key, void *value,
			    void (*release)(void *value));
PVG_API void *pvg_check_kept(const pvg_check *check, const char *key);

#define PVG_ANY_SIZE UINT64_MAX

/** The evidence says that @path has this digest and size. A match covers the file. A claim made in
 *  `check` is compared when that returns, so it misses the batch. */
PVG_API void pvg_check_claim(pvg_check *check, const char *path, const pvg_digest *digest,
			     uint64_t size);
/** In `claim`: adds @file, of any target, to the batch and claims nothing. @likely, if given, only
 *  finds hints. If the file cannot be hashed the core reports that, and there is no `check`. */
PVG_API void pvg_check_want(pvg_check *check, const pvg_file *file, const pvg_digest *likely);

enum pvg_coverage {
	PVG_UNCOVERED,
	PVG_EVIDENCE,	  /* it is evidence, which needs no cover of its own */
	PVG_SELF_CHECKED, /* evidence that is enough in a target that holds nothing else */
	PVG_COVERED,	  /* a digest of it matched */
	PVG_DISPUTED,	  /* none matched, and a claim about it has already refused the target */
};

/** Records what this verifier has established of @path by other means than a claim. */
PVG_API void pvg_check_cover(pvg_check *check, const char *path, enum pvg_coverage coverage);
/** From now on only what this verifier covers counts as covered, and any other file of the tree
 *  refuses activation. */
PVG_API void pvg_check_cover_exclusively(pvg_check *check);
/** The same, and this verifier covers the whole release: every part, and all that it pins. */
PVG_API void pvg_check_cover_release(pvg_check *check);
/** For a `last` verifier: the best that any verifier has established of @file. */
PVG_API enum pvg_coverage pvg_check_coverage(const pvg_check *check, const pvg_file *file);
/** What to do about files that nothing covers, as a finding's hint. */
PVG_API const char *pvg_check_coverage_hint(const pvg_check *check);

/** Where a finding is and what to do about it. Every member may be left out. */
struct pvg_finding {
	const char *path;
	uint64_t line;
	const char *expected, *actual;
	const char *hint;
	bool warning; /* it does not fail the check */
	/** A stable name for this kind of fault within its verifier, such as "too_few_signers". An
	 *  override excuses a later finding only if its code, path, expected, actual and figures
	 * are the same. Without a code it is "invalid", and the whole message must be the
	 * same too. */
	const char *code;
	/** What else tells two faults of one code apart, such as "1 of 2". If it is left out, the
	 *  numbers in the message do. */
	const char *figures;
};

/** Reports a fault and goes on. @finding may be NULL. Everything is copied. */
PVG_API PVG_PRINTF(3, 4) void pvg_check_report(pvg_check *check, const struct pvg_finding *finding,
					       const char *format, ...);
/** The same for a fault that no override gets past. */
PVG_API PVG_PRINTF(3, 4) void pvg_check_report_final(pvg_check *check,
						     const struct pvg_finding *finding,
						     const char *format, ...);
/** Reports *@error as a finding and frees it, if it is a fault in the artifact. Otherwise moves it
 *  to *@err and returns false. The error's name, if it has one, is the finding's code. */
PVG_API PVG_MUST_USE bool pvg_check_absorb(pvg_check *check, pvg_error **error, pvg_error **err);
/** Reports that @path changed under the verifier. That refuses at any level, and for good. */
PVG_API void pvg_check_changed(pvg_check *check, const char *path);
/** Publishes the fact @name ("plugin.name") and takes @value over. Of one name, the first counts
 *  for the check's target. */
PVG_API void pvg_check_fact(pvg_check *check, const char *name, json_object *value);
/** The facts so far, as an object that the caller puts. Those of the check's target come first. */
PVG_API json_object *pvg_check_facts(const pvg_check *check);
/** Whether @facts, an object by name, would meet what the policy asserts of those that it has. It
 * is for choosing among several pieces of evidence that give the same facts. */
PVG_API bool pvg_check_accepts_facts(const pvg_check *check, json_object *facts);
/** Says that the verifier does not apply after all. In `claim`, there is then no `check`. */
PVG_API void pvg_check_absent(pvg_check *check);

#endif
