import { createHmac } from 'node:crypto';
import type { Project } from '../../config/job.js';

export type Webhook = Project['notify'][number];

export interface Notice {
  readonly event: Webhook['on'][number];
  readonly title: string;
  readonly lines: readonly string[];
  /** The rest of the plain JSON form. */
  readonly data: object;
}

const LONGEST_LINE = 1000;
/** Teams refuses a message over 28 KB, which it may count in UTF-16. Slack cuts one of more than 40,000 characters. */
const MOST_BYTES = 13_000;
const MOST_WECOM_BYTES = 2048;
/** In characters. SNS takes 256 KiB. */
const MOST_SNS_DATA = 60_000;

const shortened = (line: string, length: number): string =>
  line.length > length ? `${line.slice(0, length).replace(/\p{Surrogate}$/u, '')}…` : line;

const SLACK_ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

/** An error may quote data, so no form lets its text act as markup, a link or a mention. */
function formOf({ event, title, lines, data }: Notice, format: Webhook['format'], lineLength: number): object {
  const all = [title, ...lines].map((line) => shortened(line, lineLength));
  const text = all.join('\n');
  if (format === 'json') return { version: 1, event, text, ...data };
  if (format === 'sns') return { version: 1, event, text, ...(JSON.stringify(data).length < MOST_SNS_DATA && data) };
  if (format === 'slack')
    return {
      text: text.replaceAll(/[&<>]/g, (mark) => SLACK_ESCAPES[mark]!),
      mrkdwn: false,
      unfurl_links: false,
      unfurl_media: false,
    };
  if (format === 'dingtalk' || format === 'wecom' || format === 'feishu') {
    // A tag such as <at> or <@all> is read even in plain text.
    const content = text.replaceAll(/<(?=[@/a-z])/gi, '<\u200B');
    return format === 'feishu'
      ? { msg_type: 'text', content: { text: content } }
      : { msgtype: 'text', text: { content } };
  }
  // Unlike a TextBlock, a TextRun is not read as Markdown.
  const body = all.map((line, index) => ({
    type: 'RichTextBlock',
    inlines: [{ type: 'TextRun', text: line, weight: index === 0 ? 'Bolder' : 'Default' }],
  }));
  const content = {
    $schema: 'http://adaptivecards.io/schemas/adaptive-card.json',
    type: 'AdaptiveCard',
    version: '1.2',
    body,
  };
  const contentType = 'application/vnd.microsoft.card.adaptive';
  return { type: 'message', attachments: [{ contentType, contentUrl: null, content }] };
}

export function messageOf(notice: Notice, format: Webhook['format']): object {
  for (let lineLength = LONGEST_LINE; ; lineLength >>= 1) {
    const form = formOf(notice, format, lineLength);
    if (
      format === 'json' ||
      format === 'sns' ||
      lineLength === 0 ||
      Buffer.byteLength(JSON.stringify(form)) <= (format === 'wecom' ? MOST_WECOM_BYTES : MOST_BYTES)
    )
      return form;
  }
}

/** The address and the message as a robot with a `secret` wants them. The signature holds for an hour. */
export function signed({ url, format, secret }: Webhook, now = Date.now()): { url: string; fields?: object } {
  if (secret === undefined) return { url };
  const timestamp = String(format === 'feishu' ? Math.floor(now / 1000) : now);
  const text = `${timestamp}\n${secret}`;
  if (format === 'feishu') return { url, fields: { timestamp, sign: createHmac('sha256', text).digest('base64') } };
  const sign = createHmac('sha256', secret).update(text).digest('base64');
  return { url: `${url}${url.includes('?') ? '&' : '?'}${new URLSearchParams({ timestamp, sign })}` };
}
