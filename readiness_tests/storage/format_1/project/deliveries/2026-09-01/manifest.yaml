dataset_id: bench-7
version: 2.1.0
created_at: '2026-09-01T23:59:00Z'
producer: readiness demo
see:
- EFT.WP.Core.Equations v1.1:S20-1
- '"EFT.WP.Core.Metrology v1.0" Ch.3 M10-2'
partition: '2026-09-01'
checksum:
  algo: sha256
  value: 662a754b4e30be3e9e04ac42086c325b3fadf9f4d17fab5189145ea9118458ac
