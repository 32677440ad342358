-- Pass rate of the latest runs
SELECT run_id, kind, commit[:7] AS commit, passed, failed, errors, round(pass_rate, 3) AS pass_rate
FROM runs WHERE pass_rate IS NOT NULL AND variant = 'default'
ORDER BY position DESC LIMIT 20;

-- What failed in the latest run, and why
SELECT case_id, reason, output FROM trials
WHERE status = 'fail' AND run_id = (
    SELECT arg_max(run_id, position) FROM runs WHERE kind IN ('run', 'baseline') AND variant = 'default'
);

-- Cases that both pass and fail on one commit
SELECT case_id, commit[:7] AS commit, count_if(status = 'pass') AS passes, count_if(status = 'fail') AS failures
FROM trials WHERE variant = 'default' AND NOT dirty
GROUP BY ALL HAVING passes > 0 AND failures > 0 ORDER BY failures DESC;

-- The last commit at which each failing case passed
SELECT case_id, arg_max(commit[:7], seq) FILTER (status = 'pass') AS last_good
FROM trials WHERE arm IS NULL AND variant = 'default'
GROUP BY case_id HAVING arg_max(status, seq) = 'fail';

-- Pass rate by tag
SELECT tag, round(avg((status = 'pass')::INTEGER), 3) AS pass_rate, count(*) AS trials
FROM (SELECT unnest(tags) AS tag, status FROM trials WHERE arm IS NULL AND variant = 'default')
WHERE status IN ('pass', 'fail') GROUP BY tag ORDER BY pass_rate;

-- Pass rate of each version of the prompts
SELECT variant, prompt_hash, min(started_at) AS since, round(avg((status = 'pass')::INTEGER), 3) AS pass_rate
FROM trials WHERE arm IS NULL AND status IN ('pass', 'fail')
GROUP BY variant, prompt_hash ORDER BY since;

-- The checks that fail most
SELECT name, count(*) AS failures, any_value(reason) AS example
FROM checks WHERE status = 'fail' AND arm IS NULL
GROUP BY name ORDER BY failures DESC LIMIT 20;

-- Tools, and how their trials end
SELECT c.name, count(*) AS calls, round(avg((t.status = 'pass')::INTEGER), 3) AS pass_rate
FROM tool_calls c JOIN trials t USING (run_id, seq)
GROUP BY c.name ORDER BY calls DESC;

-- The slowest and dearest cases
SELECT case_id, round(quantile_cont(seconds, 0.95), 3) AS p95_seconds, round(avg(cost), 5) AS mean_cost
FROM trials GROUP BY case_id ORDER BY p95_seconds DESC LIMIT 20;

-- Patches that the gate judged
SELECT evaluated_at, if((f.data ->> 'overfitted') = 'true', 'overfitted', coalesce(f.verdict, e.verdict)) AS outcome,
    gained, regressed, trials, branch, pr_url
FROM evaluations e LEFT JOIN fixes f USING (evaluation_id)
WHERE f.verdict IS NOT NULL OR e.run_id NOT IN (SELECT run_id FROM runs WHERE kind = 'fix')
ORDER BY e.seq DESC;
