"""The names of the files that results are saved in."""

SUMMARY, ARCHIVE, REPORT, MULTIQC = "summary.json", "result.zip", "report.html", "countfit_mqc.json"
FEATURES, SAMPLES, HITS = "feature_results.tsv", "sample_results.tsv", "hits.tsv"
MOCK_RESULTS, TOOL_RESULTS = "mock_results.tsv", "tool_results.tsv"
MODEL_RESULTS, LEVEL_RESULTS = "model_results.tsv", "level_results.tsv"
CHECKS, COEFFICIENTS, ENVELOPE = "check_results.tsv", "coefficients.tsv", "envelope.tsv"
