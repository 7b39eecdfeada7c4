import {get} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {memory, number, percent, plural, time} from '../lib/format.js';
import {lendingNotices} from '../lib/lending.js';
import {andMore, appLink, card, choice, heading, notice, queueLink, table, tile, tiles, twoLines} from '../lib/parts.js';
import {withQuery} from '../lib/router.js';
import {about, estimateLegend, memoryTime, usedPart} from '../lib/use.js';

const hourMs = 3600000;

/** @type {Record<string, import('../lib/parts.js').Column<any>>} */
const labels = {
  job: ['Job', row => twoLines(h('span.name', {title: row.name}, row.name), `${row.type} · ${row.user}`)],
  app: ['Application', row => twoLines(h('span.name', {title: row.name}, appLink(row.id, row.name)), [row.user, ' · ', queueLink(row.queue)]), 'grow'],
  user: ['User', row => h('a', {href: withQuery({by: 'job', user: row.user})}, row.user), 'grow'],
  queue: ['Queue', row => h('a', {href: withQuery({by: 'job', queue: row.queue})}, row.queue), 'grow'],
};

/** @param {any} advice for one role */
function roleAdvice(advice) {
  const asks = `${advice.role} asks for ${memory(advice.askedMB)}${advice.peakMB ? ` and peaked at ${memory(advice.peakMB)}` : ''}`;
  if (!advice.settings) return h('div.sub', `${asks}; no advice: ${advice.reason}`);
  /** @type {{key: string, value: string}[]} */
  const settings = advice.settings;
  const leftOut = advice.leftOut ? ` (${number(advice.leftOut)} more left out)` : '';
  return h('div',
    h('div', `${asks}; ${memory(advice.advisedMB)} would do, going by ${plural(advice.runs, 'run')}${leftOut}`),
    settings.map(({key, value}) => h('div.id', `${key}=${value}`)),
    advice.note && h('div.sub', advice.note));
}

/** @param {any} report */
const lossTable = report => table([
  labels[report.by],
  report.by === 'job' && ['Advice', row => row.advice?.map(roleAdvice), 'grow wrap tuck'],
  report.by !== 'app' && [report.by === 'job' ? 'Runs' : 'Applications', row => number(row.apps), 'num wide'],
  ['Idle', row => about(row, memoryTime(row.idleMBSeconds)), 'num'],
  ['Asked', row => memoryTime(row.askedMBSeconds), 'num wide'],
  ['Memory used', usedPart, 'num'],
  ['CPU used', row => about(row, percent(row.usedVCoreSeconds / row.askedVCoreSeconds)), 'num wide'],
], report.rows, 'There is no application in this period whose use is known.');

/** @param {any} report */
const notices = report => h('div.stack',
  report.gaps && notice('bad', `History is damaged, so applications may be missing: ${report.gaps[0].reason}.`),
  lendingNotices(report.lending),
  report.total.estimated && notice('info', estimateLegend),
  report.hiddenApps > 0 && notice('info', `Left out, as you may not view them: ${plural(report.hiddenApps, 'application')}.`),
  report.unknownApps > 0 && notice('info', `Left out, as no node reported their use: ${plural(report.unknownApps, 'application')}.`));

/** @type {import('../main.js').Page} */
export default {
  path: '/waste',
  nav: {label: 'Waste', order: 57},
  refreshMs: 60000,
  async render(_, {hours = '168', by, queue, user, name}) {
    // A visitor with no name may see only the queues' figures.
    const grouping = by ?? (name || user || (await get('/visitor')).user ? 'job' : 'queue');
    const named = grouping === 'job' || grouping === 'app' ? name : undefined;
    const report = await get('/waste', {fromMs: Date.now() - Number(hours) * hourMs, by: grouping, queue, owner: user, name: named});
    const {total} = report;
    const only = [named, user, queue].filter(Boolean).join(', ');
    const groupings = [['job', 'Jobs'], ['app', 'Applications'], ['user', 'Users'], ['queue', 'Queues']];
    return [
      heading('Waste', [`Memory that was asked for and not used since ${time(report.fromMs)}, the largest loss first. `,
        only && [`Only ${only}. `, h('a', {href: withQuery({name: '', user: '', queue: ''})}, 'Show all')]],
      choice('hours', [['168', '7 days'], ['24', '24 hours'], ['720', '30 days']])),
      notices(report),
      tiles(tile('Asked for', memoryTime(total.askedMBSeconds), plural(total.apps, 'application')),
        tile('Used', about(total, memoryTime(total.usedMBSeconds)), percent(total.usedMBSeconds / total.askedMBSeconds)),
        tile('Idle', about(total, memoryTime(total.idleMBSeconds)))),
      card('Largest losses', [lossTable(report), andMore(report.omittedRows)], h('nav.choice', groupings.map(([value, text]) =>
        h('a', {href: withQuery({by: value}), 'aria-current': value === grouping && 'true'}, text)))),
    ];
  },
};
