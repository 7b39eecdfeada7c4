import {Refusal, address, asError, claimedName, get, observing, path, post} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {duration, percent, plural, time} from '../lib/format.js';
import {card, choice, heading, meter, notice} from '../lib/parts.js';
import {partitionChoice} from '../lib/queues.js';
import {here, refresh, storeInQuery, withQuery} from '../lib/router.js';
import {changeTable, patchText} from '../lib/versions.js';
import {appliedCards, askToApply, hadoopCard} from '../lib/whatif-apply.js';
import {balanceNotice, currentEdits, figureTable, spellEdits} from '../lib/whatif-figures.js';
import {reportCards} from '../lib/whatif-report.js';

/** @type {import('../lib/parts.js').Option[]} */
const periods = [['3', '3 hours'], ['24', '1 day'], ['72', '3 days'], ['168', '7 days'], ['336', '14 days']];
const usualHours = '72';

/** Why the last press of a button was refused. It is shown until the figures change or the next press. */
let refusal = {edits: '', text: ''};

/** @type {Map<string, {key: string, answer: any}>} */
const kept = new Map();

/**
 * Asks only when the key has changed, so that the page's updates cost one small call.
 * @param {string} name @param {unknown[]} parts of the key @param {() => Promise<any>} load
 */
async function keep(name, parts, load) {
  const key = JSON.stringify([claimedName(), parts]);
  const known = kept.get(name);
  if (known?.key === key) return known.answer;
  const answer = await load();
  kept.set(name, {key, answer});
  return answer;
}

/** @param {() => Promise<unknown>} act @returns {() => Promise<void>} */
const pressing = act => async () => {
  const text = await act().then(() => '', error => asError(error).message);
  refusal = {edits: spellEdits(currentEdits()), text};
  refresh();
};

/** @param {any} sheet @param {number} count of edits */
function figuresCard(sheet, count) {
  /** @param {string} parent */
  const option = parent => h('option', {value: parent, selected: parent === sheet.parent}, `Children of ${parent}`);
  const balance = balanceNotice(sheet.queues);
  return card('1. Edit the figures', [figureTable(sheet), h('div.body', balance, h('p.sub',
    'Write each figure as the file spells it. An empty field removes the queue’s own setting. ', sheet.origin))], [
    count > 0 && h('a', {href: withQuery({edits: ''})}, `Undo ${plural(count, 'edit')}`),
    partitionChoice(sheet.partitions),
    sheet.parents.length > 1 && h('select', {onchange: storeInQuery('queue'), 'aria-label': 'Parent queue'}, sheet.parents.map(option)),
  ]);
}

/** @param {{key?: string, message: string, warning?: boolean}} problem */
const problemNotice = ({key, message, warning}) =>
  notice(warning ? 'warn' : 'bad', h('span', warning ? 'Warning: ' : 'Error: ', key && [h('code', key), ': '], message));

/** @param {any} review */
const reviewCard = review => card('2. Check the change', [
  h('div.body', review.problems?.length ? review.problems.map(problemNotice) : h('p', 'No errors, and no new warnings.')),
  review.valid && h('div.bounded', changeTable(review.changes)),
  review.patch && h('details.behind', {open: true}, h('summary', 'Changed lines'), patchText(review.patch)),
], h('span.muted', 'On the cluster as it is now'));

/** @param {any} replay */
function progress(replay) {
  const cancel = pressing(() => post(path`/whatif/replays/${replay.id}/cancel`));
  return [
    h('div.heading', h('span', {role: 'status'}, `Replaying ${duration(replay.hours * 3600000)} for ${replay.author}: `,
      `${percent(replay.progress)} after ${duration(Date.now() - replay.startMs)}`), h('button.button', {onclick: cancel}, 'Cancel')),
    meter(100 * replay.progress, 100),
  ];
}

/** @param {any} replay one that has ended */
function ending({state, reason, cautions}) {
  if (state === 'empty') return notice('warn', `Nothing was replayed: ${reason}.`);
  if (state === 'failed') return notice('bad', `The replay failed: ${reason}.`);
  if (state === 'cancelled') return notice('info', `The replay was stopped: ${reason}.`);
  return cautions?.map((/** @type {string} */ text) => notice('warn', text));
}

/** @param {any} replay one of other figures than those shown @param {number} version */
const otherReplay = (replay, version) => h('p.muted', `The last replay, by ${replay.author} at ${time(replay.startMs)}, `,
  replay.base === version
    ? ['is of other figures. ', h('a', {href: withQuery({edits: spellEdits(replay.edits)})}, 'Show them')]
    : `started from version ${replay.base}, and version ${version} is in force now. Replay the change again.`);

/** @param {any} status @param {boolean} isValid @param {boolean} isShown whether the replay is of the figures shown */
function replayCard({version, replay}, isValid, isShown) {
  const running = replay?.state === 'running';
  const start = pressing(() =>
    post('/whatif/replays', {base: version, edits: currentEdits(), hours: Number(here().query.hours ?? usualHours)}));
  return card('3. Replay history', h('div.body',
    !running && h('div.toolbar', 'The last', choice('hours', periods, usualHours),
      h('button.button', {onclick: start, disabled: !isValid, class: !isShown && 'primary'}, 'Replay'),
      isShown && replay.state === 'done' &&
        h('a.button', {href: address(path`/clew/v1/whatif/replays/${replay.id}/page`)}, 'Download the report, with charts')),
    refusal.text && refusal.edits === spellEdits(currentEdits()) && notice('bad', refusal.text),
    running && progress(replay),
    isShown ? !running && ending(replay) : replay && !replay.applied && otherReplay(replay, version)));
}

/** @param {any} replay */
const applyCard = replay => card('4. Apply', h('div.body', h('div.heading',
  h('span', 'The change becomes a new version, and a watch rolls it back if it does harm.'),
  h('button.button.primary', {onclick: () => askToApply(replay)}, replay.state === 'done' ? 'Apply…' : 'Apply without a replay…'))));

/** @param {Record<string, string>} query */
async function steps({queue, partition}) {
  const status = await get('/whatif');
  const {version, replay} = status;
  // Hadoop's queues have no versions, so they are read again each minute.
  const base = observing ? Math.floor(Date.now() / 60000) : version;
  const sheet = await keep('sheet', [base, queue, partition], () => get('/whatif/figures', {queue, partition}));
  const edits = currentEdits();
  const review = edits.length > 0 && await keep('review', [base, edits], () => post('/whatif/review', {base: version, edits}));
  const isShown = replay?.base === version && spellEdits(replay.edits) === spellEdits(edits);
  const report = isShown && replay.state === 'done' && await keep('report', [replay.id], () => get(path`/whatif/replays/${replay.id}`));
  const mayApply = isShown && ['done', 'empty'].includes(replay.state);
  return [
    h('div.stack', status.applied && appliedCards(status)),
    figuresCard(sheet, currentEdits().length),
    review && reviewCard(review),
    (review || replay && !replay.applied) && replayCard(status, review.valid && review.patch !== '', isShown),
    report && reportCards(report.document.Sections),
    mayApply && (observing ? hadoopCard(review) : applyCard(replay)),
  ];
}

/** @type {import('../main.js').Page} */
export default {
  path: '/whatif',
  nav: {label: 'What if', order: 75},
  refreshMs: 1000,
  async render(_, query) {
    const title = heading('What if', 'Change a queue’s figures, and see who would have gained and who would have paid.');
    try {
      return [title, await steps(query)];
    } catch (error) {
      if (!(error instanceof Refusal) || ![403, 404, 409].includes(error.status)) throw error;
      const lead = error.status === 403 ? 'This page is for the cluster’s administrators. ' : 'There is nothing to try: ';
      return [title, notice('info', error.status === 409 ? error.message : lead + error.message)];
    }
  },
};
