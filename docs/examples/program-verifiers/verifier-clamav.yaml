# clamscan exits 0 if it finds nothing, 1 if it finds something, and 2 if it fails, so it needs no wrapper.
# Link clamav-database, beside this file, to your signatures: on Debian, /var/lib/clamav.
# It passes over files above its --max-filesize, so it says nothing about large weights.
id: team.clamav
description: ClamAV finds no malware
command: [clamscan, --database=clamav-database, --recursive, --infected, --no-summary, "{}"]
timeout: 1800
