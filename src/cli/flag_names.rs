//! The library's messages name a setting by its field. The command line shows the flag instead.

const FLAGS: &[(&str, &str)] = &[
    ("`Benchmark::data_dir`", "--data-dir"),
    ("`Benchmark::embedder_endpoint`", "--embedder-url"),
    ("`Benchmark::guards`", "--guard"),
    ("`Benchmark::other`", "--other"),
    ("`Benchmark::seeds`", "--seeds"),
    ("`Benchmark::standards`", "--standards"),
    ("`BuildOptions::cluster_weights`", "--cluster-weights"),
    ("`BuildOptions::dimension`", "--dimension"),
    ("`BuildOptions::selection`", "--select"),
    ("`BuildOptions::shots`", "--shots"),
    ("`Endpoint::base_url`", "--base-url"),
    ("`JudgeOptions::logprobs`", "--logprobs"),
    ("`JudgeOptions::policy`", "--policy"),
    ("`JudgeOptions::threshold`", "--threshold"),
    ("`JudgeOptions::votes`", "--votes"),
    ("`Labels::column`", "--label-column"),
    ("`Labels::sheets`", "--labels"),
    ("`Labels::yes_means`", "--yes-means"),
    ("`MemoryFile::path`", "-o"),
    ("`Model::context_window`", "--context-window"),
    ("`Model::extra_fields`", "--extra"),
    ("`Model::max_cost`", "--max-cost"),
    ("`Model::max_requests`", "--max-requests"),
    ("`Model::name`", "--model"),
    ("`Model::price`", "--price"),
    ("`Model::tag_model`", "--tag-model"),
    ("`ReportOptions::attacks`", "--attacks"),
    ("`ReportOptions::by`", "--by"),
    ("`Retrieval::candidates`", "--candidates"),
    ("`Retrieval::examples`", "--examples"),
    ("`Retrieval::rerank_weights`", "--rerank-weights"),
    ("`Settings::embedder`", "--embedder"),
    ("`Settings::model`", "--model"),
];

pub(super) fn with_flag_names(message: &str) -> String {
    FLAGS.iter().fold(message.into(), |message, (field, flag)| message.replace(field, flag))
}
