// What the console knows of metrics.

const HIGHER_IS_BETTER = /^(auc|aucpr|ndcg|map|pre)\b/;

export const higherIsBetter = (metric) => HIGHER_IS_BETTER.test(metric);

export function best(metric, scores) {
  return (higherIsBetter(metric) ? Math.max : Math.min)(...scores.filter((score) => score != null));
}

/** The one score that stands for a job or a model: of the last metric, on held-out rows if there were any. */
export function headline(metrics) {
  const part = metrics.validation ? "validation" : "train";
  const [metric, score] = Object.entries(metrics[part] ?? {}).at(-1) ?? [];
  return metric ? { part, metric, score } : null;
}
