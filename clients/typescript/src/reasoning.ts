// What the adapters share about a model's reasoning.

/**
 * Reports whether a provider's data has a signature of the reasoning's text, as Anthropic's and Bedrock's do. Such a
 * text must go back unchanged, so it is not screened.
 */
export function isSigned(providerData: object | undefined): boolean {
  const holders: unknown[] = [providerData, ...Object.values<unknown>({ ...providerData })];
  return holders.some((holder) => Boolean((holder as { signature?: unknown } | null | undefined)?.signature));
}
