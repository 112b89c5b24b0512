dist_man_MANS += \
	%D%/man/kiln-replay.1 \
	%D%/man/provgate.1 \
	%D%/man/provgate-config.5 \
	%D%/man/provgate-lock.5 \
	%D%/man/provgate-policy.5 \
	%D%/man/provgate-plugins.7 \
	%D%/man/provgate-verifiers.7
