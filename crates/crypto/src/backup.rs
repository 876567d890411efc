//! A text under a passphrase: Argon2id (64 MiB, three passes, one lane) and ChaCha20-Poly1305.
//!
//! The file is a heading, and then in Base64 a salt of 16 bytes and the ciphertext.

use agentmoot_protocol::{Code, Error, Result};
use argon2::{Argon2, Params};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use data_encoding::BASE64;
use zeroize::Zeroizing;

use crate::random;

const HEADING: &str = "moot-key-backup-1";

pub fn lock(text: &str, passphrase: &str) -> Result<String> {
    let salt = random();
    let locked = cipher(passphrase, &salt)?.encrypt(&Nonce::default(), text.as_bytes()).map_err(Error::internal)?;
    Ok(format!("{HEADING}\n{}\n", BASE64.encode(&[&salt[..], &locked].concat())))
}

pub fn unlock(file: &str, passphrase: &str) -> Result<Zeroizing<String>> {
    let encoded = file.split_once(HEADING).map(|(_, rest)| rest.split_whitespace().collect::<String>());
    let bytes = encoded.and_then(|encoded| BASE64.decode(encoded.as_bytes()).ok()).unwrap_or_default();
    let (salt, locked) = bytes.split_first_chunk().ok_or_else(|| {
        Code::InvalidInput.error("this is not a whole key backup", "Give the file that `moot key --backup` wrote.")
    })?;
    let text = cipher(passphrase, salt)?.decrypt(&Nonce::default(), locked).map_err(|_| {
        Code::Forbidden.error("the passphrase is wrong, or the backup is damaged", "Try the passphrase again.")
    })?;
    String::from_utf8(text).map(Zeroizing::new).map_err(Error::internal)
}

/// Each salt gives a key of its own, so the nonce need not vary.
fn cipher(passphrase: &str, salt: &[u8; 16]) -> Result<ChaCha20Poly1305> {
    let argon = Argon2::from(Params::new(64 * 1024, 3, 1, None).map_err(Error::internal)?);
    let mut key = Zeroizing::new([0; 32]);
    argon.hash_password_into(passphrase.as_bytes(), salt, &mut *key).map_err(Error::internal)?;
    Ok(ChaCha20Poly1305::new((&*key).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_opens_with_its_passphrase_however_an_editor_saved_it() {
        let file = format!("\u{feff}{}", lock("key", "right").unwrap().replace('\n', "\r\n"));
        assert_eq!(*unlock(&file, "right").unwrap(), "key");
        assert_eq!(unlock(&file, "wrong").unwrap_err().code, Code::Forbidden);
    }
}
