/* The verifier `lineage.chain`. */
#include "chain.h"

#include <provgate.h>

#define MAX_FINDINGS 20

static bool report(pvg_check *check, const chain *self, const struct link *link, pvg_error **err)
{
	PVG_AUTO(pvg_error) error = NULL;
	const struct pvg_digest_text computed = pvg_digest_format(&link->computed);

	link_explain(self, link, &error);
	if (link->fault != FAULT_HASH && link->fault != FAULT_PARENT_HASH)
		return pvg_check_absorb(check, &error, err);

	const bool own = link->fault == FAULT_HASH;
	const struct pvg_finding finding = {
		.path = error->path,
		.line = error->line,
		.expected = link->seal.texts[own ? REPLAY_HASH : PARENT_HASH].bytes,
		.actual = own ? computed.text + strlen("sha256:")
			      : link->parent->seal.texts[REPLAY_HASH].bytes,
		.hint = error->hint,
	};
	pvg_check_report(check, &finding, "%s", error->message);
	return true;
}

static void publish_facts(pvg_check *check, const chain *self)
{
	static const struct {
		const char *name;
		enum seal_member member;
	} facts[] = {
		{ "lineage.base_model", BASE_ID },
		{ "lineage.base_revision", BASE_REVISION },
		{ "lineage.base_config_digest", BASE_CONFIG_DIGEST },
		{ "lineage.parent", PARENT_NAME },
		{ "lineage.replay_hash", REPLAY_HASH },
	};
	const struct log_summary *summary = &self->leaf->summary;
	uint64_t total = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
		pvg_check_fact(check, facts[i].name,
			       text_json(&self->leaf->seal.texts[facts[i].member]));
	for (const struct link *link = self->root; link; link = link->child)
		total += link->summary.requests;
	pvg_check_fact(check, "lineage.depth", json_object_new_uint64(self->length));
	pvg_check_fact(check, "lineage.requests", json_object_new_uint64(summary->requests));
	pvg_check_fact(check, "lineage.total_requests", json_object_new_uint64(total));

	/* A part of the list could satisfy a policy that the whole would not. */
	if (summary->requests <= LOG_MAX_SEEDS) {
		json_object *seeds = json_object_new_array();

		for (size_t i = 0; i < summary->requests; i++)
			pvg_json_append(seeds, json_object_new_uint64(summary->seeds[i]));
		pvg_check_fact(check, "lineage.seeds", seeds);
	}
}

static bool check_chain(pvg_check *check, pvg_error **err)
{
	const struct source source = source_of_target(pvg_check_target(check));
	PVG_AUTO(chain) self = chain_collect(&source, SIZE_MAX);
	size_t faults = 0;

	if (!chain_fault(self))
		chain_check(self, pvg_check_context(check));
	for (const struct link *link = self->root; link; link = link->child)
		if (link->fault && ++faults <= MAX_FINDINGS && !report(check, self, link, err))
			return false;
	if (faults > MAX_FINDINGS)
		pvg_check_report(check, NULL, "%zu more adapters of the chain fail",
				 faults - MAX_FINDINGS);
	if (!faults)
		publish_facts(check, self);
	pvg_check_cover(check, SEAL_FILE, faults ? PVG_EVIDENCE : PVG_SELF_CHECKED);
	pvg_check_cover(check, LOG_FILE, faults ? PVG_EVIDENCE : PVG_SELF_CHECKED);
	return true;
}

static const struct pvg_verifier verifier = {
	.size = sizeof verifier,
	.id = "lineage.chain",
	.description = "the training requests hash to what lineage.json records, up to the root",
	.caveat = "lineage binds no weights, names no author, and replays no training",
	.files = PVG_WORDS(SEAL_FILE, LOG_FILE),
	.check = check_chain,
};

PVG_PLUGIN(.description = "request lineage of SFT and GRPO adapters",
	   .verifiers = PVG_VERIFIERS(&verifier));
