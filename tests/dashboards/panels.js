// Takes Prometheus's answers as far as Grafana does before it draws a panel.

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformer) => ({
    id: transformer.id,
    name: transformer.name,
    transformation: async () => transformer,
  })),
);

// The list of a field's options is part of Grafana's application, and not of its libraries.
const fieldConfigRegistry = new grafana.FieldConfigOptionsRegistry(() =>
  ["decimals", "links", "mappings", "noValue", "unit"].map((id) => ({
    id,
    name: id,
    path: id,
    process: grafana.identityOverrideProcessor,
    shouldApply: () => true,
  })),
);

// What the data source makes of an instant query with `format: table`. This alone is an imitation.
function tableOf(answer, refId, isAlone) {
  const labels = new Set(answer.flatMap((series) => Object.keys(series.metric).sort()));
  const column = (name, type, read) => ({ name, type, values: answer.map(read) });
  const fields = [
    column("Time", "time", (series) => series.value[0] * 1000),
    ...[...labels].map((label) => column(label, "string", (series) => series.metric[label] ?? "")),
    column(isAlone ? "Value" : `Value #${refId}`, "number", (series) => Number(series.value[1])),
  ];
  return grafana.createDataFrame({ refId, fields });
}

// The panel's frames, each as {title: column}, and the fields that it styles but does not have.
async function show(panel, answers, datasource) {
  for (const step of panel.transformations) {
    grafana.standardTransformersRegistry.get(step.id); // or an unknown one would be skipped in silence
  }
  const variables = [new grafana.DataSourceVariable({ name: "datasource", value: datasource })];
  const scene = new grafana.EmbeddedScene({ $variables: new grafana.SceneVariableSet({ variables }) });
  const tables = panel.targets.map(({ refId }) => tableOf(answers[refId], refId, panel.targets.length === 1));
  const frames = grafana.applyFieldOverrides({
    data: await grafana.lastValueFrom(grafana.transformDataFrame(panel.transformations, tables)),
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry,
    replaceVariables: (...given) => grafana.sceneGraph.interpolate(scene, ...given),
    theme: grafana.createTheme(),
    timeZone: "utc",
  });
  const isMatched = ({ matcher }) =>
    frames.some((frame) => frame.fields.some((field) => grafana.getFieldMatcher(matcher)(field, frame, frames)));
  const columnOf = (field) => ({
    type: field.type,
    values: Array.from(field.values, (value) => value ?? null),
    texts: Array.from(field.values, (value) => grafana.formattedValueToString(field.display(value))),
    links: field.values.flatMap((_, valueRowIndex) => field.getLinks({ valueRowIndex }).map((link) => link.href)),
  });
  return {
    frames: frames.map((frame) =>
      Object.fromEntries(
        frame.fields.map((field) => [grafana.getFieldDisplayName(field, frame, frames), columnOf(field)]),
      ),
    ),
    unmatched: panel.fieldConfig.overrides.filter((each) => !isMatched(each)).map((each) => each.matcher.options),
  };
}
