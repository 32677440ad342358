-- Kaizen store, format 2
-- Run this from the folder that holds `.kaizen`, and again to see newer runs:  duckdb -init .kaizen/views.sql

-- Each part lists the journals that it holds. A journal is read from the part with the highest generation.
CREATE OR REPLACE TEMP TABLE kaizen_sources AS
SELECT journal, arg_max(file_name, (split_part(name, '-', 3)::INTEGER, name)) AS part
FROM (
    SELECT file_name, parse_filename(file_name) AS name, unnest(string_split(decode(value), ','))::BIGINT AS journal
    FROM parquet_kv_metadata('.kaizen/parts/*.v2.parquet')
    WHERE key = 'kaizen_journals' AND file_name || '.pruned' NOT IN (FROM glob('.kaizen/parts/*.pruned'))
)
GROUP BY journal;

SET VARIABLE kaizen_parts = (SELECT list(DISTINCT part ORDER BY part) FROM kaizen_sources);

CREATE OR REPLACE VIEW records AS
SELECT * EXCLUDE (part)
FROM read_parquet(getvariable('kaizen_parts'), union_by_name = true, hive_partitioning = false, filename = 'part')
SEMI JOIN kaizen_sources USING (journal, part);

-- Views over `records`

-- An error that was retried is replaced by its retry.
CREATE OR REPLACE VIEW trials AS
SELECT
    run_id, case_id, status, output, reason, repeat, retry, arm, name, tags, input, output_is_json, log, score,
    checks, tool_calls, detail, usage, input_tokens, output_tokens, cost, seconds, started_at, commit, dirty,
    case_hash, prompt_hash, tools_hash, bytes, seq, test, variant, purpose, evaluation_id, baseline_key
FROM records
ANTI JOIN (
    SELECT e.run_id, e.seq
    FROM (FROM records WHERE status = 'error') e
    SEMI JOIN (FROM records WHERE retry) r
        ON e.run_id = r.run_id AND e.case_id = r.case_id AND e.repeat = r.repeat
        AND e.arm IS NOT DISTINCT FROM r.arm AND e.seq < r.seq
) USING (run_id, seq)
WHERE record = 'trial';

CREATE OR REPLACE VIEW checks AS
SELECT run_id, case_id, repeat, arm, c.name, c.status, c.reason, c.weight, seq, c.value
FROM (SELECT run_id, case_id, repeat, arm, seq, unnest(checks) AS c FROM trials);

CREATE OR REPLACE VIEW tool_calls AS
SELECT run_id, case_id, repeat, arm, position, c.loop, c.name, c.arguments, c.result, seq
FROM (
    SELECT run_id, case_id, repeat, arm, seq, unnest(tool_calls) AS c, generate_subscripts(tool_calls, 1) AS position
    FROM trials
);

-- A run is stored when it starts, resumes and ends. Its last record stands.
-- Runs are ordered by `seq`, and not by any clock: `placed_at` never falls from one run to the next. It is there to
-- place imported runs, which are older than their `seq`.
CREATE OR REPLACE VIEW run_records AS
SELECT * EXCLUDE (first_seq, placed_at), row_number() OVER (ORDER BY placed_at, first_seq) AS position,
    coalesce(data ->> 'variant', 'default') AS variant
FROM (
    SELECT *,
        least(started_at, min(started_at) FILTER (kind <> 'import') OVER (ORDER BY first_seq DESC)) AS placed_at
    FROM (
        SELECT run_id, unnest(from_json(data, '{
            "kind": "VARCHAR", "suite": "VARCHAR", "started_at": "TIMESTAMPTZ", "finished_at": "TIMESTAMPTZ",
            "commit": "VARCHAR", "branch": "VARCHAR", "dirty": "BOOLEAN", "repeats": "INTEGER",
            "flow_run_id": "VARCHAR", "only_ids": ["VARCHAR"], "only_tags": ["VARCHAR"], "config": "VARCHAR"
        }')), data, seq, first_seq
        FROM (
            SELECT run_id, arg_max(data, seq) AS data, max(seq) AS seq, min(seq) AS first_seq
            FROM records WHERE record = 'run' GROUP BY run_id
        )
    )
);

CREATE OR REPLACE VIEW runs AS
SELECT
    run_records.* EXCLUDE (data, seq, config, position, variant),
    coalesce(passed, 0) AS passed, coalesce(failed, 0) AS failed, coalesce(errors, 0) AS errors,
    coalesce(skipped, 0) AS skipped, coalesce(gate_trials, 0) AS gate_trials,
    passed / nullif(passed + failed, 0) AS pass_rate, seq, config, position, variant
FROM run_records
LEFT JOIN (
    SELECT
        run_id,
        count(*) FILTER (arm IS NULL AND status = 'pass') AS passed,
        count(*) FILTER (arm IS NULL AND status = 'fail') AS failed,
        count(*) FILTER (arm IS NULL AND status = 'error') AS errors,
        count(*) FILTER (arm IS NULL AND status = 'skip') AS skipped,
        count(arm) AS gate_trials
    FROM trials GROUP BY run_id
) USING (run_id);

-- A fix is stored again when it gains a branch or a pull request.
CREATE OR REPLACE VIEW fixes AS
SELECT run_id, unnest(from_json(data, '{
    "fingerprint": "VARCHAR", "attempt": "INTEGER", "verdict": "VARCHAR", "reason": "VARCHAR", "summary": "VARCHAR",
    "cases": ["VARCHAR"], "base": "VARCHAR", "fixer": "VARCHAR", "tier": "VARCHAR", "files": ["VARCHAR"],
    "diff": "VARCHAR", "branch": "VARCHAR", "pr_url": "VARCHAR",
    "attempted": ["VARCHAR"], "still_failing": ["VARCHAR"]
}')), data ->> '$.evaluation.evaluation_id' AS evaluation_id, data, seq
FROM (
    SELECT run_id, arg_max(data, seq) AS data, max(seq) AS seq FROM records WHERE record = 'fix'
    GROUP BY run_id, records.data ->> 'fingerprint', records.data ->> 'attempt'
);

-- An evaluation is stored alone, inside its fix, or both.
CREATE OR REPLACE VIEW evaluations AS
SELECT
    evaluation_id, run_id, (data ->> 'at')::TIMESTAMPTZ AS evaluated_at,
    unnest(from_json(data -> 'result', '{
        "verdict": "VARCHAR", "trials": "INTEGER", "gained": ["VARCHAR"], "regressed": ["VARCHAR"],
        "suspects": ["VARCHAR"], "failing": ["VARCHAR"], "treatment": ["VARCHAR"], "control": ["VARCHAR"],
        "not_run": "INTEGER", "errors": "INTEGER", "alpha": "DOUBLE", "net_change": "DOUBLE"
    }')),
    data ->> '$.result.overall.finding' AS finding,
    (data ->> '$.result.overall.estimate')::DOUBLE AS estimate,
    (data ->> '$.result.overall.low')::DOUBLE AS low,
    (data ->> '$.result.overall.high')::DOUBLE AS high,
    (data ->> '$.result.gain.sequential_p')::DOUBLE AS gain_p,
    (data ->> '$.result.loss.sequential_p')::DOUBLE AS loss_p,
    unnest(from_json(data, '{"base": "VARCHAR", "base_label": "VARCHAR", "tree": "VARCHAR", "diff": "VARCHAR"}')),
    data, seq
FROM (
    SELECT body ->> 'evaluation_id' AS evaluation_id, arg_max(run_id, seq) AS run_id, arg_max(body, seq) AS data,
        max(seq) AS seq
    FROM (
        SELECT run_id, seq, if(record = 'fix', data -> 'evaluation', data) AS body
        FROM records WHERE record IN ('evaluation', 'fix')
    )
    GROUP BY 1
)
WHERE evaluation_id IS NOT NULL;

-- An optimisation is stored whenever its best prompt changes. Its last record stands.
CREATE OR REPLACE VIEW optimizations AS
SELECT run_id, unnest(from_json(data, '{
    "verdict": "VARCHAR", "base": "VARCHAR", "proposer": "VARCHAR", "budget": "INTEGER", "trials": "INTEGER",
    "diff": "VARCHAR", "branch": "VARCHAR", "pr_url": "VARCHAR"
}')), unnest(from_json(data -> 'held_out', '{"estimate": "DOUBLE", "low": "DOUBLE", "high": "DOUBLE"}')), data, seq
FROM (
    SELECT run_id, arg_max(data, seq) AS data, max(seq) AS seq FROM records WHERE record = 'optimization'
    GROUP BY run_id
);

CREATE OR REPLACE VIEW races AS
SELECT run_id, unnest(from_json(data -> 'ranking', '{
    "best": "VARCHAR", "proven": "BOOLEAN", "cheapest_no_worse": "VARCHAR"
}')), data, seq
FROM records WHERE record = 'raceresult';

CREATE OR REPLACE VIEW events AS
SELECT run_id, (data ->> 'at')::TIMESTAMPTZ AS happened_at, unnest(from_json(data, '{
    "fingerprint": "VARCHAR", "attempt": "INTEGER", "action": "VARCHAR", "subject": "VARCHAR", "detail": "VARCHAR",
    "approval_id": "VARCHAR"
}')), data, seq
FROM records WHERE record = 'event';

-- Each draw of a control sample records every case of the suite, as covered or as waiting.
CREATE OR REPLACE VIEW rotation AS
WITH draws AS MATERIALIZED (
    SELECT case_id, tags, split, run_id, started_at, seq, tick FROM records WHERE record = 'coverage'
),
covered AS (
    SELECT
        case_id, count(DISTINCT run_id) AS times_covered, arg_max(split, seq) AS split, arg_max(run_id, seq) AS run_id,
        arg_max(started_at, seq) AS last_covered_at, max(seq) AS seq, max(tick) AS tick
    FROM draws WHERE draws.split <> 'waiting' GROUP BY case_id
),
seen AS (
    SELECT
        case_id, arg_max(tags, draws.seq) AS tags, arg_max(started_at, draws.seq) AS last_seen_at,
        count(DISTINCT draws.run_id) FILTER (draws.seq > coalesce(covered.seq, 0)) AS waited
    FROM draws LEFT JOIN covered USING (case_id) GROUP BY case_id
)
SELECT
    case_id, tags, coalesce(times_covered, 0) AS times_covered, waited, split, run_id, last_covered_at, last_seen_at,
    seq, tick
FROM seen LEFT JOIN covered USING (case_id);

CREATE OR REPLACE VIEW coverage AS
SELECT * EXCLUDE (tick) FROM rotation;
