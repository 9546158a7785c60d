@description('The properties of a storage account that only identities can use, and only over TLS.')
@export()
var identitiesOnly = {
  allowBlobPublicAccess: false
  allowSharedKeyAccess: false
  defaultToOAuthAuthentication: true
  minimumTlsVersion: 'TLS1_2'
  supportsHttpsTrafficOnly: true
}
