export function userSecret(): Promise<string> {
  return Promise.reject(new Error('the secret file is not built yet'))
}
