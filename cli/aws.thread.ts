// Makes the one call that stdin asks for, and writes its answer to stdout.
import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import type * as SecretsManager from '@aws-sdk/client-secrets-manager';
import type * as Sns from '@aws-sdk/client-sns';
import type { AwsAnswer, AwsRequest } from '../engine/index.js';
import { awsPackage, awsSettings, failing } from '../kit/index.js';
import type { AwsSettings } from '../kit/index.js';
import type { JdfError } from '../sdk/index.js';

const root = process.argv[2]!;

/** An ARN names its own region. */
const settingsFor = (name: string): AwsSettings =>
  awsSettings({ region: /^arn:[^:]+:[^:]+:([^:]+)/.exec(name)?.[1], timeout: '8s' });

async function readSecret(SecretId: string): Promise<string> {
  const { SecretsManager: Client } = awsPackage<typeof SecretsManager>('secrets-manager', '${secret:…}', '3.1178').load(
    root,
  );
  const answer = await new Client(settingsFor(SecretId))
    .getSecretValue({ SecretId })
    .catch(failing(`read secret ${SecretId}`));
  return answer.SecretString ?? new TextDecoder('utf8', { fatal: true }).decode(answer.SecretBinary);
}

async function publish({ topic, event, subject, message }: Extract<AwsRequest, { topic: string }>): Promise<string> {
  const { SNS } = awsPackage<typeof Sns>('sns', 'A notification to SNS', '3.1178').load(root);
  const request = {
    TopicArn: topic,
    // A subject has fewer than 100 characters, and no control character.
    Subject: subject.replaceAll(/[^ -~]/g, '?').slice(0, 99),
    Message: message,
    MessageAttributes: { event: { DataType: 'String', StringValue: event } },
    ...(topic.endsWith('.fifo') && { MessageGroupId: 'jdf', MessageDeduplicationId: randomUUID() }),
  };
  return (await new SNS(settingsFor(topic)).publish(request).catch(failing('publish it'))).MessageId!;
}

async function answerOf(request: AwsRequest): Promise<AwsAnswer> {
  try {
    return { value: await ('secret' in request ? readSecret(request.secret) : publish(request)) };
  } catch (error) {
    return { error: (error as JdfError).message, hint: (error as JdfError).hint };
  }
}

void json(process.stdin).then(async (request) =>
  process.stdout.write(JSON.stringify(await answerOf(request as AwsRequest))),
);
