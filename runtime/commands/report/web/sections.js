// The page of one run, and that of several.

const activities = [
  ['computing', 'computing', 0], ['waiting', 'waiting for data', 1], ['copying', 'copying', 6],
  ['exchange', 'exchange', 3], ['evaluation', 'evaluation', 2], ['checkpoints', 'checkpoints', 4]
];
// The tasks add to these.
const metricTitles = new Map();
const minorFigures = new Set(['tokens', 'skipped', 'cross_entropy']);
const unboundedFigures = new Set();

const titleOf = key => metricTitles.get(key) ?? key.replaceAll('_', ' ');
const isTable = value => typeof value === 'object' && value !== null;

function mainMetric(metrics) {
  const [chain, values] = Object.entries(metrics ?? {})[0] ?? [];
  const [key, value] = Object.entries(values ?? {}).find(([, each]) => !isTable(each)) ?? [];
  return key && {title: `${chain} ${titleOf(key)}`, key, text: value === null ? 'not finite' : figure(value)};
}

function hardware({devices, threads, replicas, processes}) {
  return [
    devices.length > 0 && `${devices.length} \u00d7 ${devices[0].name}`, counted(threads, 'CPU thread'),
    replicas > 1 && counted(replicas, 'replica'), processes > 1 && `${processes} processes`
  ].filter(Boolean)
      .join(', ');
}

function tiles(summary) {
  const tile = (value, title) => card(null, html('b', {}, value), html('span', {class: 'soft'}, title));
  const best = mainMetric(summary.best?.metrics ?? summary.metrics);
  const rate = summary.tokens_per_second;
  return html(
      'div', {class: 'grid tiles'},
      best &&
          tile(best.text, summary.best ? `${best.title} at step ${figure(summary.best.step)}, the best` : best.title),
      tile(figure(summary.step), `of ${counted(summary.steps, 'step')}`),
      tile(figure(rate ?? summary.samples_per_second), rate ? 'tokens/s' : 'samples/s'),
      tile(
          duration(summary.seconds),
          summary.resumed_at > 0 ? `since step ${figure(summary.resumed_at)}` : 'of training'));
}

function verdictCard({bottleneck}, title = 'Bottleneck') {
  if (!bottleneck) return null;
  const [evidence, ...remedies] = bottleneck.advice.split('\n');
  const item = remedy => html('li', {}, prose(remedy.trim().replace(/: (--.*)$/, ': `$1`')));
  return html(
      'div', {class: 'card verdict'}, html('h3', {}, `${title}: ${bottleneck.node}`), html('p', {}, evidence),
      html('ul', {}, remedies.map(item)));
}

function troubleCards({summary, findings}) {
  const trouble = (title, text) =>
      html('div', {class: 'card trouble'}, html('h3', {}, title), html('p', {}, prose(text)));
  const symptoms =
      findings.flatMap(group => group.cases).filter(({kind}) => /^(training_|layer_is_|step_not_finite)/.test(kind));
  return [
    summary.error && trouble('The run has failed', summary.error),
    symptoms.filter((one, at) => one.kind !== 'step_not_finite' || symptoms[at - 1]?.kind !== one.kind)
        .map(({kind, message}) => trouble(titleOf(kind), message))
  ];
}

// A chart for each figure. One run's has a line for each chain; several runs get a chart for each chain.
function curveCards(runs) {
  const charts = new Map();
  runs.forEach((run, number) => run.curves.forEach(({name, steps, values}) => {
    const [key, chain = 'train'] = name.split('\n').reverse();
    if (minorFigures.has(key)) return;
    const title = runs.length > 1 ? `${chain} ${titleOf(key)}` : titleOf(key);
    if (!charts.has(title)) charts.set(title, {key, series: []});
    const {series} = charts.get(title);
    series.push(
        runs.length > 1 ?
            {name: run.name, paint: color(number), steps, values} :
            {name: chain, paint: color(chain === 'train' ? 0 : Math.max(1, series.length)), steps, values});
  }));
  const leading = ['loss', mainMetric(runs[0].summary.metrics)?.key];
  const rank = ([, {key}]) => leading.includes(key) ? leading.indexOf(key) :
      /^(learning_rate|gradient_norm)$/.test(key)   ? 3 :
                                                      2;
  const cards =
      [...charts].sort((a, b) => rank(a) - rank(b)).map(([title, {series}]) => card(title, lineChart(series)));
  return cards.length <= 3 ? [grid(cards)] : [
    grid(cards.slice(0, 3)),
    html(
        'details', {}, html('summary', {class: 'soft'}, counted(cards.length - 3, 'more curve')),
        html('div', {class: 'grid', style: 'margin-top:8px'}, cards.slice(3)))
  ];
}

function timeCard(title, rows) {
  const timed = rows.filter(([, times]) => sum(Object.values(times)) > 0);
  if (timed.length === 0) return null;
  const total = sum(timed.flatMap(([, times]) => Object.values(times)));
  const bar = ([name, times]) => {
    const own = sum(Object.values(times));
    return {
      name,
      note: duration(own),
      parts: activities.map(
          ([key, text, paint]) =>
              ({share: times[key] / own, paint: color(paint), title: `${text} ${percent(times[key] / own)}`}))
    };
  };
  const entry = ([key, text, paint]) =>
      swatch(color(paint), `${text} ${percent(sum(timed.map(([, times]) => times[key])) / total)}`);
  return card(
      title, barChart(timed.map(bar), timed.length <= 4 ? 'tall' : ''),
      html('div', {class: 'legend'}, activities.map(entry)));
}

function scalingCard({prediction}) {
  if (prediction.length === 0) return null;
  const places = prediction.map(row => row.devices);
  const line = (name, key, paint, dashed) =>
      ({name, paint, dashed, steps: places, values: prediction.map(row => row[key])});
  return card(
      'Predicted samples/s, by the number of such replicas',
      lineChart(
          [
            line('with enough cores', 'fed_samples_per_second', color(7), true),
            line('on the cores of this run', 'samples_per_second', color(0))
          ],
          {unit: '', places, height: 150}),
      soft(
          `Cores needed: ${prediction.map(row => `${figure(row.cores_needed)} for ${row.devices}`).join(', ')}. `,
          prose('`flowrun profile` measures this more closely.')));
}

function classCards(runs) {
  const charts = new Map();
  runs.forEach((run, number) => {
    for (const [chain, metrics] of Object.entries(run.summary.metrics)) {
      for (const [key, values] of Object.entries(metrics).filter(
               ([name, each]) => isTable(each) && !minorFigures.has(name))) {
        const title = `${chain} ${titleOf(key)}`;
        if (!charts.has(title)) charts.set(title, []);
        for (const [name, value] of Object.entries(values)) charts.get(title).push({key, name, value, number});
      }
    }
  });
  return [...charts].filter(([, rows]) => rows.length > 0).map(([title, rows]) => {
    const full = rows.reduce((most, row) => Math.max(most, row.value), unboundedFigures.has(rows[0].key) ? 1e-30 : 1);
    rows.sort((a, b) => runs.length > 1 ? a.name.localeCompare(b.name) || a.number - b.number : a.value - b.value);
    return card(
        title, barChart(rows.map(({name, value, number}, i) => ({
                                   name: name === rows[i - 1]?.name ? '' : name,
                                   note: figure(value),
                                   parts: [{share: value / full, paint: color(number), title: runs[number].name}]
                                 }))));
  });
}

function layersCard({layers}) {
  if (layers.length === 0) return null;
  const byLayer = new Map();
  for (const {name, values} of layers) {
    const [layer, kind] = name.split('\n');
    byLayer.set(layer, {...byLayer.get(layer), [kind]: values});
  }
  const cells = values => [figure([...values].sort((a, b) => a - b)[values.length >> 1]), sparkline(values)];
  const rows = [...byLayer].map(
      ([
        layer, {weight = [0], gradient = [0], update = [0]}
      ]) => [layer, ...[weight, gradient, update.map((own, i) => own / (weight[i] || 1))].flatMap(cells)]);
  return card(
      'Norms: their median, and their course over the run',
      table(['layer', 'weights', '', 'gradients', '', 'update over weights', ''], rows));
}

function findingsCard({findings}) {
  const item = ({file, line, message}) =>
      html('li', {}, file && html('code', {}, line > 0 ? `${file}:${line}` : file), ' ', message);
  const group = ({count, cases}) => html(
      'details', {},
      html('summary', {}, html('b', {}, `${cases[0].action} ${figure(count)}`), ` ${titleOf(cases[0].kind)}`),
      html(
          'ul', {class: 'soft'}, cases.map(item),
          count > cases.length && html('li', {}, `and ${figure(count - cases.length)} more`)));
  return card(null, findings.length > 0 ? findings.map(group) : 'Nothing in the data was repaired or skipped.');
}

const statusPill = ({status}) => html('span', {class: `status ${status}`}, status);
const writtenAt = ({written}) => new Date(1000 * written).toLocaleString();

function runPage(run) {
  const {summary} = run;
  return [
    html('header', {}, html('h1', {}, run.name), statusPill(summary), soft([
           summary.generated_data && 'Generated data', hardware(summary), writtenAt(run)
         ].filter(Boolean).join(' \u00b7 '))),
    tiles(summary), stack(troubleCards(run), verdictCard(summary)),
    section('Learning', run.curves.length > 0 ? curveCards([run]) : [], stack),
    section(
        'Speed',
        [
          graphCard(summary),
          stack(
              timeCard('Where the time went', summary.time.map((times, rank) => [`replica ${rank}`, times])),
              scalingCard(summary))
        ]),
    section('By class', classCards([run])), section('Mistakes', [chartCards(run), worstCards(run)], stack),
    section(
        'Samples',
        Object.entries(run.samples).filter(([, samples]) => samples.length > 0).map(([
                                                                                      chain, samples
                                                                                    ]) => samplesCard(chain, samples)),
        stack),
    section('Layers', [layersCard(run)]), section('Findings', [findingsCard(run)])
  ];
}

function comparisonPage(runs) {
  // Runs from different folders may have one name.
  for (const run of runs.filter(one => runs.some(other => other !== one && other.name === one.name)))
    run.name = run.place;
  const named = (run, number) =>
      html('span', {class: 'legend', style: 'margin:0;color:inherit'}, swatch(color(number), run.name));
  const result = (run, number) => {
    const {summary} = run;
    const best = mainMetric(summary.best?.metrics ?? summary.metrics);
    return [
      named(run, number), summary.status, best ? `${best.title} ${best.text}` : '', figure(summary.step),
      figure(summary.samples_per_second), duration(summary.seconds), hardware(summary), summary.bottleneck?.node ?? '',
      figure(sum(run.findings.map(group => group.count)))
    ];
  };
  const setting = (run, path) => Object.hasOwn(run.identity, path) ? JSON.stringify(run.identity[path]) : '(not set)';
  const differences = [...new Set(runs.flatMap(run => Object.keys(run.identity)))].filter(
      path => runs.some(run => setting(run, path) !== setting(runs[0], path)));
  const meanTimes = ({time}) =>
      Object.fromEntries(activities.map(([key]) => [key, sum(time.map(times => times[key])) / time.length]));
  return [
    html(
        'header', {}, html('h1', {}, counted(runs.length, 'run')),
        soft(runs.some(run => run.summary.generated_data) ? 'With generated data \u00b7 ' : '', writtenAt(runs[0]))),
    card(
        null,
        table(
            ['run', 'status', 'best', 'steps', 'samples/s', 'time', 'on', 'bottleneck', 'findings'], runs.map(result))),
    section('What differs', [card(
                                null,
                                differences.length > 0 ?
                                    table(
                                        ['setting', ...runs.map(named)],
                                        differences.map(path => [path, ...runs.map(run => setting(run, path))])) :
                                    'They have the same graph, data and seed.')]),
    section('Learning', curveCards(runs), stack),
    section(
        'Speed',
        [
          timeCard('Where the time went', runs.map(run => [run.name, meanTimes(run.summary)])),
          runs.map(run => verdictCard(run.summary, run.name))
        ],
        stack),
    section('By class', classCards(runs)), section('Mistakes', runs.map(run => chartCards(run, `${run.name}, `)), stack)
  ];
}

function show(runs) {
  for (const {titles, minor, unbounded} of runs.flatMap(run => run.tasks)) {
    for (const [key, title] of Object.entries(titles ?? {})) metricTitles.set(key, title);
    for (const key of minor ?? []) minorFigures.add(key);
    for (const key of unbounded ?? []) unboundedFigures.add(key);
  }
  filled(document.querySelector('main'), {}, runs.length === 1 ? runPage(runs[0]) : comparisonPage(runs));
  document.title = `${runs.map(run => run.name).join(', ')} \u00b7 flowrun`;
  // A page that has not been written for long is a copy, or its run was killed.
  const isLive = runs.length === 1 && runs[0].summary.status === 'running' && Date.now() / 1000 - runs[0].written < 600;
  if (isLive) setTimeout(() => location.reload(), 20000);
}
