# Like production, less what Hugging Face's Trainer keeps only to resume or to log a run.
version: 1
extends: production
exclude:
  - checkpoint-[0-9]*
  - tmp-checkpoint-[0-9]*
  - global_step[0-9]*
  - training_args.bin
  - optimizer.pt
  - optimizer.bin
  - scheduler.pt
  - scheduler.bin
  - scaler.pt
  - rng_state*.pth
  - trainer_state.json
  - /runs
  - /logs
  - /wandb
  - /mlruns
  - events.out.tfevents.*
  - "*.log"
